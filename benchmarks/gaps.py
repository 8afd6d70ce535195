"""One piece of work, through Microtome and through the bare library calls that do the same."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.report import Findings, Target, table

ENOUGH_SECONDS, LONG_SECONDS, MOST_RUNS = 1.2, 8, 2000
CLOSE_ENOUGH = 2

logger = logging.getLogger(__name__)


def seconds(work: Callable[[], object]) -> float:
    """The median. The first run only warms up, unless it is long."""
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times[:1]) < LONG_SECONDS and sum(times[1:]) < ENOUGH_SECONDS:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times[1:] or times)


@dataclass(frozen=True)
class Gap:
    work: str
    size: str
    floor: str
    ours: float
    theirs: float

    def __post_init__(self) -> None:
        logger.info("%s, %s: %.2f ms, against %.2f", self.work, self.size, 1000 * self.ours, 1000 * self.theirs)

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


def _shown(seconds: float) -> str:
    return f"{1000 * seconds:,.{2 if seconds < 0.01 else 0}f}"


def findings(title: str, gaps: Sequence[Gap], *targets: Target) -> Findings:
    """The widest gap first."""
    rows = [
        [each.work, each.size, _shown(each.ours), _shown(each.theirs), f"{each.ratio:.2f}x", each.floor]
        for each in sorted(gaps, key=lambda each: -each.ratio)
    ]
    wide = Target(
        f"{title}: rows over twice their floor, of {len(gaps)}",
        sum(each.ratio > CLOSE_ENOUGH for each in gaps),
        "at most",
        0,
        "{}",
    )
    return Findings(
        [f"## {title}\n\n{table(['Work', 'Input', 'Microtome, ms', 'Floor, ms', 'Ratio', 'The floor'], rows)}"],
        [wide, *targets],
    )
