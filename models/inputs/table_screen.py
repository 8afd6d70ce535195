"""What a table model says about a record that is incomplete, unreadable or unlike its training rows."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from models.arrays import Array
from models.errors import listing
from models.inputs.cells import LARGEST
from models.inputs.table_intake import TableIntake
from models.moments import Moments
from models.screen import Doubt, Screen
from models.shards import Map, Shards

IMPORTANCE_CELLS = 100_000_000


class TableScreen(Screen):
    kind: Literal["table-screen"] = "table-screen"
    names: list[str]
    is_category: Array
    low: Array
    high: Array
    complete: Array
    importance: Array | None = None

    @classmethod
    def fit(cls, intake: TableIntake, shards: Shards, map: Map) -> "TableScreen":
        """A number is far out of range beyond half the range again, or below 0 where none was."""
        moments = Moments.fit(shards, map)
        levels = np.array([len(column.categories) for column in intake.columns])
        least, most = np.nan_to_num(moments.low), np.nan_to_num(moments.high)
        margin = (most - least) / 2
        low = np.where(least >= 0, np.maximum(least - margin, 0), least - margin)
        return cls(
            names=intake.names,
            is_category=levels > 0,
            low=np.where(levels > 0, 0, low),
            high=np.where(levels > 0, levels - 1, most + margin),
            complete=moments.count == len(shards),
        )

    def weighed(self, probabilities: Callable[[Array], Array], shards: Shards, seed: int) -> "TableScreen":
        """Add each column's importance: how far the answers move when it is filled in."""
        columns = len(self.names)
        rows = int(np.clip(IMPORTANCE_CELLS // columns**2, 4, 200))
        x = np.random.default_rng(seed).permutation(shards.sample(rows, seed).rows())[:rows]
        whole, moved = probabilities(x), np.empty(columns)
        for column in range(columns):
            without = x.copy()
            without[:, column] = np.nan
            moved[column] = np.abs(probabilities(without) - whole).mean() + 1e-12
        return self.model_copy(update={"importance": moved / moved.sum()})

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
        return {row: self._doubt(x[row], ~usual[row]) for row in np.flatnonzero(~usual.all(axis=1)).tolist()}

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
        if self.importance is not None and (lost := self.importance[missing].sum()) >= 0.5:
            return Doubt(
                error=f"Too much is missing: {named(missing)}, which is {lost:.0%} of what the model relies on."
            )
        doubt = Doubt()
        for column in np.flatnonzero(unusual).tolist():
            if missing[column]:
                what = "is missing, and was filled in"
            elif self.is_category[column]:
                what = "has a category that was not seen in training"
            else:
                what = "is far outside the range seen in training"
            doubt.warnings.append(f"{self.names[column]!r} {what}.")
            doubt.review |= bool(self.complete[column] or not missing[column])
        return doubt
