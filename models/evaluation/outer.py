"""The outer split: which rows give the score."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel

from models.arrays import Array, patients_per_class
from models.errors import InputError, listing
from models.evaluation.folds import NEVER, assign_folds
from models.shards import Shards

HOLDOUT_ROWS = 1_000_000
FEWEST_PATIENTS = 4


class Split(BaseModel):
    split: Literal["group", "row", "block", "holdout"]
    folds: int
    groups: int
    rows: int

    def __str__(self) -> str:
        how = "on one holdout" if self.split == "holdout" else f"by {self.folds}-fold cross-validation"
        what = "blocks of neighbouring rows" if self.split == "block" else "groups (patients, or sets of copies)"
        among = "" if self.groups == self.rows else f" in {self.groups:,} {what}"
        return f"Scored {how}, over {self.rows:,} rows{among}. No row had a say in the model that predicted it."


@dataclass(frozen=True)
class Outer:
    """Which rows each fold is scored on, and which it must not learn from."""

    split: Split
    folds: Array
    """For each row, the fold that scores it, or `NEVER`."""
    spared: Array
    """Rows that are in no fold, but are linked to a holdout's, so that its model may not see them."""

    @classmethod
    def by_patient(cls, shards: Shards, classes: list[str], folds: int, seed: int, in_blocks: bool = False) -> "Outer":
        is_huge = len(shards) > HOLDOUT_ROWS
        drawn = shards.draw(HOLDOUT_ROWS, seed) if is_huge else np.ones(len(shards), dtype=bool)
        y, groups, count = (sample := shards.where(drawn)).y, sample.groups, _count_groups(shards)
        check_enough_patients(
            count, dict(zip(classes, patients_per_class(y, groups, len(classes)), strict=True)), folds
        )
        fold, kind = assign_folds(y, groups, folds, seed), "row" if count == len(shards) else "group"
        if not is_huge:
            return cls(
                Split(split="block" if in_blocks else kind, folds=folds, groups=count, rows=len(y)), fold, ~drawn
            )
        is_held = np.zeros(max(int(part.groups.max()) for part in shards.parts) + 1, dtype=bool)
        is_held[groups[fold == 0]] = True
        held = np.concatenate([is_held[part.groups] for part in shards.parts])
        return cls._holding_out(held & drawn, held & ~drawn, count)

    @classmethod
    def asked(cls, shards: Shards, classes: list[str], is_asked: Array, seed: int) -> "Outer":
        """The rows of a later period or another site, but for those whose patient was seen before it."""
        held = is_asked & ~np.isin(groups := shards.groups, groups[~is_asked])
        if is_asked.all() or not held.any():
            cause = "every labelled row" if is_asked.all() else "no labelled row of a new patient"
            raise InputError(f"`holdout` picks {cause}, so there is nothing to score it by.")
        learnt = shards.where(~is_asked)
        per_class = patients_per_class(learnt.y, learnt.groups, len(classes))
        if absent := [name for name, count in zip(classes, per_class, strict=True) if count < 2]:
            raise InputError(f"Outside `holdout`, fewer than two patients have the class {listing(absent)}.")
        if held.sum() > HOLDOUT_ROWS:
            held[held] = shards.where(held).draw(HOLDOUT_ROWS, seed)
        return cls._holding_out(held, is_asked & ~held, _count_groups(shards))

    @classmethod
    def _holding_out(cls, held: Array, spared: Array, groups: int) -> "Outer":
        split = Split(split="holdout", folds=1, groups=groups, rows=len(held))
        return cls(split, np.where(held, np.int8(0), np.int8(NEVER)), spared)

    @cached_property
    def tested(self) -> Array:
        return np.flatnonzero(self.folds != NEVER)

    def training(self, shards: Shards, fold: int) -> Shards:
        return shards.where((self.folds != fold) & ~self.spared)


def _count_groups(shards: Shards) -> int:
    seen = np.zeros(max(int(part.groups.max()) for part in shards.parts) + 1, dtype=bool)
    for part in shards.parts:
        seen[part.groups] = True
    return int(np.count_nonzero(seen))


def check_enough_patients(patients: int, per_class: Mapping[str, int], folds: int) -> None:
    if patients < max(folds, FEWEST_PATIENTS):
        way_out = f"Set `folds` to {patients}" if patients >= FEWEST_PATIENTS else "Add patients"
        raise InputError(
            f"There are only {patients} independent patients or rows, too few for {folds} folds. {way_out}."
        )
    if lone := [name for name, count in per_class.items() if count < 2]:
        raise InputError(
            f"Only one patient has the class {listing(lone)}, so it cannot be both learnt and tested. "
            "Add patients, or merge it with another class by `label_map`."
        )
