"""Fitting a pipeline. Every choice is made on an inner split of the rows that it is given, and no others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from models.arrays import Array
from models.classifiers.base import Classifier, Method
from models.decision import Calibration, Decision, prevalence
from models.evaluation.folds import assign_folds
from models.fronts import Front
from models.pipeline import Pipeline, Predictions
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

    @property
    def one_at_a_time(self) -> bool:
        """Whether the outer folds must not be fitted at once."""
        return False

    def fit(self, shards: Shards, map: Map, advance: Callable[[float], None]) -> tuple[Pipeline, Method]:
        """Gives the pipeline and the candidate that won. `advance` is told each share of the work once done."""
        return _fit_pipeline(self, shards, map, advance)

    def predict(self, pipeline: Pipeline, shards: Shards, map: Map) -> Predictions:
        return Predictions.join(map(pipeline.predict_shard, shards.parts))


def _fit_pipeline(
    recipe: Recipe, shards: Shards, map: Map, advance: Callable[[float], None]
) -> tuple[Pipeline, Method]:
    most = min(MOST_CALIBRATION_ROWS, CALIBRATION_CELLS // recipe.front.intake.width)
    calibrating = shards.sample(most, recipe.seed)
    tuning = calibrating.sample(TUNING_ROWS, recipe.seed) if len(recipe.candidates) > 1 else calibrating
    share = 0.9 if tuning is calibrating else 0.45

    def inner(methods: Sequence[Method], rows: Shards) -> Array:
        folds = assign_folds(rows.y, rows.groups, INNER_FOLDS, recipe.seed)
        return out_of_fold(recipe, methods, rows, folds, map, lambda done: advance(share * done))

    trials = inner(recipe.candidates, tuning)
    best = int(np.argmin([_calibrated(scores, tuning).loss(scores, tuning.y) for scores in trials]))
    method, scores = recipe.candidates[best], trials[best]
    if tuning is not calibrating:
        [scores] = inner([method], calibrating)
    calibration = _calibrated(scores, calibrating)
    shares = prevalence(calibrating.y, len(recipe.classes))
    decision = Decision.fit(calibration.apply(scores), calibrating.y, calibrating.groups, recipe.positive, shares)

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


def _calibrated(scores: Array, shards: Shards) -> Calibration:
    return Calibration.fit(scores, shards.y, shards.groups, prevalence(shards.y, scores.shape[1]))


def out_of_fold(
    recipe: Recipe, methods: Sequence[Method], shards: Shards, folds: Array, map: Map, advance: Callable[[float], None]
) -> Array:
    """Each method's scores for every row, from a fit that saw no row of that patient."""
    masks = [folds == fold for fold in np.unique(folds)]
    scores = np.empty((len(methods), len(shards), len(recipe.classes)))
    for mask, found in zip(masks, map(partial(_try, recipe, methods, shards), masks), strict=True):
        scores[:, mask] = found
        advance(1 / len(masks))
    return scores


def _try(recipe: Recipe, methods: Sequence[Method], shards: Shards, held_out: Array) -> Array:
    steps, training = _fit_steps(recipe, shards.where(~held_out), map)
    x = shards.where(held_out).through(*steps).rows()
    return np.stack([_fit_method(recipe, method, training, map).scores(x) for method in methods])


def _fit_whole(recipe: Recipe, method: Method, shards: Shards, map: Map = map) -> tuple[Screen, list[Step], Classifier]:
    steps, prepared = _fit_steps(recipe, shards, map)
    screen = recipe.front.screen(shards, map)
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
