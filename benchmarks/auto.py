"""The default table classifier against AutoGluon's default, on Microtome's own outer folds."""

import logging
import time

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks import clinical, microtome
from benchmarks.clinical import LABELS
from benchmarks.paths import CACHE
from benchmarks.report import Findings, Target, table

BINS = 10

logger = logging.getLogger(__name__)


def area(y: np.ndarray, p: np.ndarray) -> float:
    return float(np.mean([roc_auc_score(y == label, p[:, label]) for label in range(p.shape[1])]))


def calibration_error(y: np.ndarray, p: np.ndarray) -> float:
    """The expected one, over ten bins of equal width, as a mean over the classes."""
    gaps = (np.bincount((own * BINS).astype(int), own - (y == label)) for label, own in enumerate(p.T))
    return float(np.mean([np.abs(each).sum() / len(y) for each in gaps]))


def compare(service: microtome.Microtome, name: str) -> list[float]:
    dataset, began = clinical.upload(service, name), time.perf_counter()
    job = service.train(dataset=dataset, label=LABELS[name], model="auto")
    seconds, result, rows = time.perf_counter() - began, job["result"], service.predictions(job)
    y, folds = np.array([(result["classes"].index(row["truth"]), int(row["fold"])) for row in rows]).T
    ours = np.array([[float(row[f"p_{each}"]) for each in result["classes"]] for row in rows])
    clinical.features(service, dataset, LABELS[name])[0].with_columns(y=pl.Series(y)).write_parquet(
        file := CACHE / "auto.parquet"
    )
    theirs = clinical.ask("autogluon", "autogluon_folds", table=str(file), folds=folds, classes=ours.shape[1])
    # A class's coverage is as unsure as its rows are few, and its rows are no more independent than the groups are.
    independent = result["validation"]["groups"] / len(y)
    shortfall = max(
        (0.9 - own["coverage"]) / np.sqrt(0.09 / (own["rows"] * independent))
        for own in result["metrics"]["per_class"].values()
    )
    found = [len(y), area(y, ours), area(y, np.array(theirs["probabilities"])), seconds, sum(theirs["seconds"])]
    logger.info("%s: %s", name, np.round(found, 3))
    return [
        *found,
        calibration_error(y, ours),
        min(own["coverage"] for own in result["metrics"]["per_class"].values()),
        shortfall,
    ]


def run() -> Findings:
    with microtome.start() as service:
        service.train(dataset=clinical.upload(service, "heart.csv"), label="target", model="warm-up")
        found = np.array([compare(service, name) for name in LABELS])
    _, ours, theirs, our_seconds, their_seconds, errors, _, shortfalls = found.T
    formats = "{:.3f}", "{:.3f}", "{:.1f}", "{:.1f}", "{:.3f}", "{:.2f}"
    rows = [
        [name, *map(str.format, formats, own[1:])]
        for name, own in zip([*LABELS, "Mean"], [*found, found.mean(axis=0)], strict=True)
    ]
    header = [
        "Table",
        "ROC-AUC",
        "AutoGluon's",
        "Whole job, s",
        "AutoGluon's five folds, s",
        "Calibration error",
        "Least coverage",
    ]
    return Findings(
        [f"## `auto` and AutoGluon\n\n{table(header, rows)}"],
        [
            Target("`auto`, mean ROC-AUC against AutoGluon", (ours - theirs).mean(), "at least", 0, "{:+.4f}"),
            Target(
                "`auto`, the whole job against AutoGluon's five folds",
                our_seconds.sum() / their_seconds.sum(),
                "at most",
                0.5,
                "{:.2f}x",
            ),
            Target(
                "`auto`, the whole job against one of those folds",
                5 * our_seconds.sum() / their_seconds.sum(),
                "at most",
                0.5,
                "{:.2f}x",
            ),
            Target("`auto`, mean calibration error", errors.mean(), "at most", 0.05, "{:.3f}"),
            Target(
                "`auto`, the worst class's coverage, in standard errors under 90%",
                shortfalls.max(),
                "at most",
                3,
                "{:.1f}",
            ),
        ],
    )
