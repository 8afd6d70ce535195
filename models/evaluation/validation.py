"""The outer split: the whole training procedure, run again without each fold and scored on that fold."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from pydantic import BaseModel

from models.arrays import Array, patients_per_class
from models.classifiers.base import Method
from models.errors import InputError, listing
from models.evaluation.comparison import Compared, compare
from models.evaluation.folds import assign_folds
from models.pipeline import Pipeline, Predictions
from models.shards import Map, Shards
from models.training import Recipe

HOLDOUT_ROWS = 1_000_000
FEWEST_PATIENTS = 4


class Split(BaseModel):
    split: Literal["group", "row", "block", "holdout"]
    folds: int
    groups: int
    rows: int

    def __str__(self) -> str:
        how = "on one holdout" if self.split == "holdout" else f"by {self.folds}-fold cross-validation"
        among = "" if self.groups == self.rows else f" in {self.groups:,} groups (patients, or sets of copies)"
        return f"Scored {how}, over {self.rows:,} rows{among}. No row had a say in the model that predicted it."


@dataclass(frozen=True)
class Validated:
    pipeline: Pipeline
    """Fitted on all rows."""
    method: Method
    split: Split
    tested: Array
    """The rows that were predicted, in order: all, or the holdout of a very large table."""
    folds: Array
    predictions: Predictions
    comparison: list[Compared]

    @property
    def warnings(self) -> list[str]:
        most = self.method.most_rows
        return [f"The classifier was fitted on a sample of {most:,} rows."] if most and most < self.split.rows else []


def validate(
    recipe: Recipe,
    others: Mapping[str, Method],
    shards: Shards,
    folds: int,
    map: Map,
    progress: Callable[[str, float], None],
) -> Validated:
    per_class = patients_per_class(shards.y, shards.groups, len(recipe.classes))
    check_enough_patients(len(np.unique(shards.groups)), dict(zip(recipe.classes, per_class, strict=True)), folds)
    fold = assign_folds(shards.y, shards.groups, folds, recipe.seed)
    masks = [fold == each for each in range(1 if len(shards) > HOLDOUT_ROWS else folds)]
    done, lock = 0.0, threading.Lock()

    def advance(share: float) -> None:
        nonlocal done
        with lock:
            done += share
            stage = f"fold {int(done) + 1} of {len(masks)}" if done < len(masks) else "final fit"
            progress(stage, done / (len(masks) + 1))

    def test(held_out: Array) -> Predictions:
        pipeline, _ = recipe.fit(shards.where(~held_out), map, advance)
        return recipe.predict(pipeline, shards.where(held_out), map)

    def finish() -> tuple[Pipeline, Method]:
        pipeline, method = recipe.fit(shards, map, advance)
        return next(map(partial(pipeline.weighed, recipe.seed), [shards])), method

    # These threads mostly wait for `map`, and together keep every worker busy.
    with ThreadPoolExecutor(1 if recipe.one_at_a_time else len(masks) + 2) as threads:
        tests = threads.map(test, masks)
        final = threads.submit(finish)
        compared = threads.submit(compare, others, recipe, shards, fold, map)
        predictions = Predictions.join(tests)
    rows = np.concatenate([np.flatnonzero(mask) for mask in masks])
    order, groups = rows.argsort(), len(np.unique(shards.groups))
    kind = "holdout" if len(masks) == 1 else "row" if groups == len(shards) else "group"
    split = Split(split=kind, folds=len(masks), groups=groups, rows=len(shards))
    return Validated(*final.result(), split, rows[order], fold[rows[order]], predictions.take(order), compared.result())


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
