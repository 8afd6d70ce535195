"""Values that no patient has.

The sickest patients are far out too, but they trail off from the rest. A slip of the keyboard or of the unit is
off by a factor, and either lies beyond an empty gap or is many times farther out than the outermost percent.
"""

from collections.abc import Sequence

import numpy as np

from models.arrays import Array
from models.inputs.cells import LARGEST
from models.inputs.measures import known_range
from models.inputs.table_intake import Feature
from models.steps.limits import Limits

FEWEST_VALUES = 30
FEW_DISTINCT = 20
BULK = 0.95
"""At least this share of a column is taken to be right."""
FACTOR, FACTOR_AMONG_FEW = 3, 8
FACTOR_BELOW, CLOSE = 5, 0.65
REACH = 3.5


def find_limits(x: Array, columns: Sequence[Feature]) -> Limits:
    found = [_limits(column, np.sort(values[np.isfinite(values)])) for column, values in zip(columns, x.T, strict=True)]
    low, high = np.array(found, dtype=float).T
    return Limits(low=low, high=high)


def _limits(column: Feature, values: Array) -> tuple[float, float]:
    if column.type != "number" or np.count_nonzero(values) < FEWEST_VALUES:
        return -LARGEST, LARGEST
    others, positive, negative = values[values != 0], values[values > 0], values[values < 0]
    if len(positive) < BULK * len(others):
        return -(most := _highest(np.sort(np.abs(others)))), most
    if known := known_range(column.name, positive):
        return known
    # Where zeros are common they may be real, as in a dose, however far the other values are from them.
    is_scale = len(np.unique(positive)) > FEW_DISTINCT
    low, high = _lowest(positive) if is_scale and len(positive) >= BULK * len(values) else 0, _highest(positive)
    is_coded = is_scale and len(negative) > 1 and negative[0] == negative[-1]  # such as -9 for unknown
    return low if low or is_coded else -high, high


def zero_stands_apart(values: Array) -> bool:
    """Whether the other values trail off well above it, so that it is not the end of their scale."""
    distinct = np.unique(positive := values[values > 0])
    if len(distinct) <= FEW_DISTINCT or not (values == 0).any() or (values < 0).mean() > 1 - BULK:
        return False
    return bool(distinct[0] >= max(np.median(positive) / 10, 6 * np.median(np.diff(distinct[:FEW_DISTINCT]))))


def _highest(ordered: Array) -> float:
    """On a log scale, where a skewed laboratory value has no long tail."""
    median, factor = ordered[len(ordered) // 2], FACTOR if len(np.unique(ordered)) > FEW_DISTINCT else FACTOR_AMONG_FEW
    limit = float(median * np.exp(min(60, max(np.log(factor), _reach(np.log(ordered / median), np.log(factor))))))
    return limit if ordered[-1] > limit else limit * FACTOR  # with no slip in sight, a later patient may be sicker


def _lowest(ordered: Array) -> float:
    """Only a column that keeps close to its median has a floor, and only if no value trails down to it."""
    usual, median = ordered[int((1 - BULK) * len(ordered))], ordered[len(ordered) // 2]
    floor = float(usual / FACTOR_BELOW)
    return floor if usual >= CLOSE * median and ((ordered >= floor) & (ordered < 2 * floor)).mean() < 0.001 else 0


def _reach(distances: Array, least: float) -> float:
    """How far from the median a value may lie, given the values' rising distances from it."""
    tail, outermost = distances[int(BULK * len(distances)) :], distances[len(distances) * 99 // 100]
    beyond_a_gap = (2 + 100 / len(distances)) * tail  # few values leave wide gaps by chance
    first = np.argmax(np.append(tail[1:], np.inf) > np.maximum(beyond_a_gap, least))
    return float(min(beyond_a_gap[first], REACH * outermost))
