"""Fitting a pipeline. Every choice is made on an inner split of the rows that it is given, and no others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from models.arrays import Array
from models.classifiers.base import Classifier, Method
from models.decision import Calibration, Decision
from models.evaluation.folds import assign_folds
from models.fronts import Front
from models.pipeline import Pipeline
from models.screen import Screen
from models.shards import Map, Shards
from models.steps.base import Step

INNER_FOLDS = 5
TUNING_ROWS = 2_500
CALIBRATION_CELLS = 20_000_000
MOST_CALIBRATION_ROWS = 100_000


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a fit, apart from the rows."""

    front: Front
    classes: list[str]
    positive: int | None
    candidates: Sequence[Method]
    seed: int


def fit_pipeline(
    recipe: Recipe, shards: Shards, map: Map, advance: Callable[[float], None] = lambda share: None
) -> tuple[Pipeline, Method]:
    """Gives the pipeline and the candidate that won. `advance` is told each share of the work once done."""
    most = min(MOST_CALIBRATION_ROWS, CALIBRATION_CELLS // recipe.front.intake.width)
    calibrating = shards.sample(most, recipe.seed)
    tuning = calibrating.sample(TUNING_ROWS, recipe.seed) if len(recipe.candidates) > 1 else calibrating
    share = 0.9 if tuning is calibrating else 0.45

    trials = _out_of_fold(recipe, recipe.candidates, tuning, map, lambda done: advance(share * done))
    best = int(np.argmin([Calibration.fit(scores, tuning.y).loss(scores, tuning.y) for scores in trials]))
    method, scores = recipe.candidates[best], trials[best]
    if tuning is not calibrating:
        [scores] = _out_of_fold(recipe, [method], calibrating, map, lambda done: advance(share * done))
    calibration = Calibration.fit(scores, calibrating.y)
    decision = Decision.fit(calibration.apply(scores), calibrating.y, calibrating.groups, recipe.positive)

    if len(shards.parts) == 1:
        [(screen, steps, classifier)] = map(partial(_fit_whole, recipe, method), [shards])
    else:
        screen, steps, classifier = _fit_whole(recipe, method, shards, map)
    advance(0.1)
    pipeline = Pipeline(
        intake=recipe.front.intake,
        classes=recipe.classes,
        screen=screen,
        steps=steps,
        classifier=classifier,
        calibration=calibration,
        decision=decision,
    )
    return pipeline, method


def _out_of_fold(
    recipe: Recipe, methods: Sequence[Method], shards: Shards, map: Map, advance: Callable[[float], None]
) -> Array:
    """Each method's scores for every row, from a fit that saw no row of that patient."""
    folds = assign_folds(shards.y, shards.groups, INNER_FOLDS, recipe.seed)
    masks = [folds == fold for fold in np.unique(folds)]
    scores = np.empty((len(methods), len(shards), len(recipe.classes)))
    for mask, found in zip(masks, map(partial(_try, recipe, methods, shards), masks), strict=True):
        scores[:, mask] = found
        advance(1 / len(masks))
    return scores


def _try(recipe: Recipe, methods: Sequence[Method], shards: Shards, held_out: Array) -> Array:
    steps, training = _fit_steps(recipe, shards.where(~held_out), map)
    x = shards.where(held_out).through(*steps).collect(map)
    return np.stack([_fit_method(recipe, method, training, map).scores(x) for method in methods])


def _fit_whole(
    recipe: Recipe, method: Method, shards: Shards, map: Map = map
) -> tuple[Screen | None, list[Step], Classifier]:
    steps, prepared = _fit_steps(recipe, shards, map)
    screen = recipe.front.screen(shards, map) if recipe.front.screen else None
    return screen, steps, _fit_method(recipe, method, prepared, map)


def _fit_steps(recipe: Recipe, shards: Shards, map: Map) -> tuple[list[Step], Shards]:
    steps = []
    for fit in recipe.front.steps:
        steps.append(fit(shards, map))
        shards = shards.through(steps[-1])
    return steps, shards


def _fit_method(recipe: Recipe, method: Method, shards: Shards, map: Map) -> Classifier:
    sample = shards.sample(method.most_rows or len(shards), recipe.seed)
    return method.fit(sample, len(recipe.classes), recipe.seed, map)
