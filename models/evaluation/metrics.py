"""Scores of predictions against the truth, with intervals from resampling patients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from models.arrays import Array
from models.pipeline import Pipeline, Predictions

RESAMPLES = 1000
FEWEST_RESAMPLES = 100
RESAMPLED_CELLS = 20_000_000
BATCH_CELLS = 500_000
HEADLINE = ("accuracy", "balanced_accuracy", "roc_auc")

Intervals = dict[str, list[float] | None]


class _Ranking:
    """Where each row of a class stands among the others."""

    def __init__(self, p: Array, is_member: Array) -> None:
        order = np.argsort(p, kind="stable")
        self._members, self._others = order[is_member[order]], order[~is_member[order]]
        self._below, self._up_to = (p[self._others].searchsorted(p[self._members], side) for side in ("left", "right"))

    def auc(self, weights: Array) -> Array:
        members, others = weights.take(self._members, axis=1), weights.take(self._others, axis=1)
        passed = np.cumulative_sum(others, axis=1, include_initial=True)
        beaten = passed.take(self._below, axis=1) + passed.take(self._up_to, axis=1)  # a tie counts half
        auc: Array = np.vecdot(members, beaten) / (2 * members.sum(axis=1) * passed[:, -1])
        return auc


class _Scorer:
    """Every score as a function of the rows' weights, so that a resample is only another row of weights."""

    def __init__(self, y: Array, predictions: Predictions, positive: int | None) -> None:
        p = predictions.probabilities
        self._classes, self._positive = p.shape[1], positive
        truth, called = (each[:, None] == np.arange(self._classes) for each in (y, predictions.labels))
        covered = np.full(truth.shape, np.nan) if predictions.plausible is None else predictions.plausible & truth
        # For two classes the usual Brier score counts one of the two equal terms, and both have one ROC-AUC.
        squared_error = np.square(p - truth).sum(axis=1) / (2 if self._classes == 2 else 1)
        ranked = [1 if positive is None else positive] if self._classes == 2 else range(self._classes)
        self._rankings = [_Ranking(p[:, label], truth[:, label]) for label in ranked]
        self._terms = np.column_stack([truth, called, truth & called, covered, squared_error, predictions.review])

    @np.errstate(invalid="ignore", divide="ignore")
    def __call__(self, weights: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        """The overall scores and those per class, for each row of weights. NaN where one is undefined."""
        total, sums = weights.sum(axis=1), weights @ self._terms
        actual, called, hits, covered = np.split(sums[:, :-2], 4, axis=1)
        rejections = total[:, None] - actual - called + hits
        per_class = {
            "roc_auc": np.broadcast_to(np.column_stack([each.auc(weights) for each in self._rankings]), hits.shape),
            "sensitivity": hits / actual,
            "specificity": rejections / (total[:, None] - actual),
            "precision": hits / called,
            "npv": rejections / (total[:, None] - called),
            "f1": 2 * hits / (actual + called),
        }
        overall = {
            "accuracy": hits.sum(axis=1) / total,
            "balanced_accuracy": _mean(per_class["sensitivity"]),
            **{
                name: _mean(values) if self._positive is None else values[:, self._positive]
                for name, values in per_class.items()
            },
            "brier": sums[:, -2] / total,
            "review_rate": sums[:, -1] / total,
        }
        overall["coverage"], per_class["coverage"] = covered.sum(axis=1) / total, covered / actual
        return overall, per_class


def _mean(per_class: Array) -> Array:
    mean: Array = np.nansum(per_class, axis=1) / np.isfinite(per_class).sum(axis=1)
    return mean


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def measure(
    y: Array, groups: Array, predictions: Predictions, pipeline: Pipeline, positive: int | None, seed: int
) -> dict[str, Any]:
    """Sensitivity and its kin are those of the positive class, or else the mean over the classes."""
    scorer, classes = _Scorer(y, predictions, positive), pipeline.classes
    _, patient = np.unique(groups, return_inverse=True)
    counts = np.bincount(y)
    return {
        **_scores(scorer, y, predictions, classes),
        "per_patient": _per_patient(y, patient, predictions, pipeline, positive),
        "intervals": _never_certain(_intervals(scorer, patient, seed), y, patient, positive),
        "baseline": {
            "label": classes[counts.argmax()],
            "accuracy": float(counts.max() / len(y)),
            "balanced_accuracy": 1 / int(np.count_nonzero(counts)),
            "roc_auc": 0.5,
        },
    }


def headline(
    y: Array, probabilities: Array, positive: int | None, names: Sequence[str] = HEADLINE
) -> dict[str, float | None]:
    """Some scores of answering with the likeliest class."""
    predictions = Predictions(probabilities, probabilities.argmax(axis=1), None, np.zeros(len(y), dtype=bool), {})
    return scored(y, predictions, positive, names)


def scored(
    y: Array, predictions: Predictions, positive: int | None, names: Sequence[str] = HEADLINE
) -> dict[str, float | None]:
    overall, _ = _Scorer(y, predictions, positive)(np.ones((1, len(y))))
    return {name: _plain(overall[name][0]) for name in names}


def at_prevalence(metrics: dict[str, Any], prevalence: float) -> dict[str, float | None]:
    """What the positive class's sensitivity and specificity come to in another population."""
    found, cleared = (np.float64(metrics[name]) for name in ("sensitivity", "specificity"))
    hits, rejections = prevalence * found, (1 - prevalence) * cleared
    called = hits + 1 - prevalence - rejections
    with np.errstate(invalid="ignore", divide="ignore"):
        return {"prevalence": prevalence, "precision": _plain(hits / called), "npv": _plain(rejections / (1 - called))}


def is_at_chance(metrics: dict[str, Any]) -> bool:
    interval = metrics["intervals"]["roc_auc"]
    return interval is None or interval[0] <= 0.5


def _scores(scorer: _Scorer, y: Array, predictions: Predictions, classes: list[str]) -> dict[str, Any]:
    overall, per_class = scorer(np.ones((1, len(y))))
    count = len(classes)
    confusion = np.bincount(y.astype(int) * count + predictions.labels, minlength=count**2).reshape(count, count)
    return {
        "rows": len(y),
        **{name: _plain(values[0]) for name, values in overall.items()},
        "confusion": {
            truth: dict(zip(classes, row, strict=True)) for truth, row in zip(classes, confusion.tolist(), strict=True)
        },
        "per_class": {
            name: {"rows": int(confusion[label].sum())}
            | {score: _plain(values[0, label]) for score, values in per_class.items()}
            for label, name in enumerate(classes)
        },
    }


def _per_patient(
    y: Array, patient: Array, predictions: Predictions, pipeline: Pipeline, positive: int | None
) -> dict[str, Any]:
    """Each patient's rows of one class count once, by their mean probabilities."""
    classes, decision = pipeline.classes, pipeline.decision
    cases, case, sizes = np.unique(patient * len(classes) + y, return_inverse=True, return_counts=True)

    def mean(columns: Array) -> Array:
        return np.column_stack([np.bincount(case, column) / sizes for column in columns.T])

    probabilities, truth = mean(predictions.probabilities), cases % len(classes)
    labels = np.where(sizes == 1, np.bincount(case, predictions.labels), decision.labels(probabilities))
    pooled = Predictions(
        probabilities,
        labels.astype(int),
        None if predictions.plausible is None else mean(predictions.plausible) >= 0.5,
        np.bincount(case, predictions.review) / sizes >= 0.5,
        {},
    )
    return _scores(_Scorer(truth, pooled, positive), truth, pooled, classes)


def _intervals(scorer: _Scorer, patient: Array, seed: int) -> Intervals:
    """The middle 95% of each score when patients are drawn again, with replacement."""
    random, patients = np.random.default_rng(seed), int(patient.max()) + 1
    resamples = int(np.clip(RESAMPLED_CELLS // len(patient), FEWEST_RESAMPLES, RESAMPLES))
    step, batches = max(1, BATCH_CELLS // len(patient)), []
    for start in range(0, resamples, step):
        drawn = random.integers(patients, size=(min(step, resamples - start), patients))
        weights = np.stack([np.bincount(row, minlength=patients) for row in drawn]).astype(float)
        batches.append(scorer(weights.take(patient, axis=1))[0])
    intervals = {}
    for name in batches[0]:
        values = np.concatenate([batch[name] for batch in batches])
        values = values[~np.isnan(values)]
        intervals[name] = np.quantile(values, [0.025, 0.975]).tolist() if len(values) and patients > 1 else None
    return intervals


def _never_certain(intervals: Intervals, y: Array, patient: Array, positive: int | None) -> Intervals:
    """Every resample of a perfect score is perfect. It gets the exact binomial bound for so many patients."""
    counts = dict.fromkeys(intervals, patient.max() + 1)
    if positive is not None:
        for names, rows in ((("sensitivity", "precision"), y == positive), (("specificity", "npv"), y != positive)):
            counts |= dict.fromkeys(names, max(1, np.count_nonzero(np.bincount(patient[rows]))))
    for name, interval in intervals.items():
        least = float(0.025 ** (1 / counts[name]))
        intervals[name] = [least, 1.0] if interval == [1, 1] else [0.0, 1 - least] if interval == [0, 0] else interval
    return intervals
