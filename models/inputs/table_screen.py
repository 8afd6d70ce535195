"""What a table model says about a record that is incomplete, unreadable or unlike its training rows."""

import itertools
from collections.abc import Callable
from typing import Literal

import numpy as np

from models.arrays import Array
from models.errors import listing
from models.inputs.cells import LARGEST
from models.moments import Moments
from models.preparation import Prepared
from models.screen import Doubt, Screen
from models.shards import Map
from models.steps.limits import Limits

IMPORTANCE_CELLS = 100_000_000


class TableScreen(Screen):
    kind: Literal["table-screen"] = "table-screen"
    names: list[str]
    is_category: Array
    low: Array
    high: Array
    complete: Array
    importance: Array | None = None
    limits: Limits | None = None
    """Those that cleaning found. The model takes a value beyond them as missing."""

    @classmethod
    def fit(cls, rows: Prepared, map: Map) -> "TableScreen":
        """A number is far out of range beyond half the range again, or below 0 where none was."""
        moments, levels, limits = Moments.fit(rows.shards, map), rows.levels, rows.limits
        least, most = np.nan_to_num(moments.low), np.nan_to_num(moments.high)
        margin = (most - least) / 2
        low = np.where(least >= 0, np.maximum(least - margin, 0), least - margin)
        high = most + margin
        if limits:
            low, high = np.maximum(low, limits.low), np.minimum(high, limits.high)
        return cls(
            names=rows.names,
            limits=limits,
            is_category=levels > 0,
            low=np.where(levels > 0, 0, low),
            high=np.where(levels > 0, levels - 1, high),
            complete=moments.count == len(rows.shards),
        )

    def weighed(self, probabilities: Callable[[Array], Array], shuffled: Array) -> "TableScreen":
        """Add each column's importance: how far the answers move when it is filled in."""
        columns = len(self.names)
        x = shuffled[: int(np.clip(IMPORTANCE_CELLS // columns**2, 4, 200))]
        whole, moved = probabilities(x), np.empty(columns)
        for column in range(columns):
            without = x.copy()
            without[:, column] = np.nan
            moved[column] = np.abs(probabilities(without) - whole).mean() + 1e-12
        return self.model_copy(update={"importance": moved / moved.sum()})

    def ranked(self) -> dict[str, float]:
        """Each column's importance, the greatest first."""
        shares = [] if self.importance is None else self.importance.tolist()
        return dict(sorted(zip(self.names, shares, strict=False), key=lambda pair: -pair[1]))

    def probes(self) -> Array:
        """A few made-up rows that are no patient's."""
        x = np.random.default_rng(0).uniform(0.25, 0.75, (4, len(self.names))) * (self.high - self.low)
        rows: Array = np.where(self.is_category, x.round(), x + self.low)
        return rows

    def inspect(self, x: Array) -> dict[int, Doubt]:
        usual = x >= self.low
        usual &= x <= self.high
        if np.count_nonzero(usual) == usual.size:
            return {}
        rows = np.flatnonzero(~usual.all(axis=1))
        values, unusual = x[rows], ~usual[rows]
        # Rows with the same kinds of trouble in the same columns share one doubt.
        trouble = np.isnan(values), np.abs(values) >= LARGEST, self.limits.beyond(values) if self.limits else unusual
        kinds = np.ascontiguousarray(np.packbits(np.hstack([unusual, *trouble]), axis=1))
        keys = kinds.view(f"V{kinds.shape[1]}").ravel().tolist()
        doubts = {
            key: self._doubt(values[place], unusual[place]) for key, place in dict(zip(keys, itertools.count())).items()
        }
        return dict(zip(rows.tolist(), map(doubts.__getitem__, keys), strict=True))

    def _doubt(self, values: Array, unusual: Array) -> Doubt:
        def named(mask: Array) -> str:
            return listing([self.names[column] for column in np.flatnonzero(mask)])

        unreadable, missing = np.abs(values) >= LARGEST, np.isnan(values)
        if (unreadable & self.is_category).any():
            return Doubt(error=f"The value of {named(unreadable & self.is_category)} must be one category.")
        if unreadable.any():
            return Doubt(
                error=f"The value of {named(unreadable)} is not a finite number. Send a plain number, or null."
            )
        lost = np.isnan(self.limits.transform(values)) if self.limits else missing
        if self.importance is not None and (share := self.importance[lost].sum()) >= 0.5:
            what = "missing" if (lost == missing).all() else "missing or impossible"
            return Doubt(error=f"Too much is {what}: {named(lost)}, which is {share:.0%} of what the model relies on.")
        doubt = Doubt()
        for column in np.flatnonzero(unusual).tolist():
            if missing[column]:
                what = "is missing, and was filled in"
            elif lost[column]:
                what = "is not a possible value, and was filled in"
            elif self.is_category[column]:
                what = "has a category that was not seen in training"
            else:
                what = "is far outside the range seen in training"
            doubt.warnings.append(f"{self.names[column]!r} {what}.")
            doubt.review |= bool(self.complete[column] or not missing[column])
        return doubt
