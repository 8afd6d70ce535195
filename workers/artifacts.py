"""The files that jobs leave for their users. Importing this module imports Polars."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from models.arrays import Array
from models.files import writing
from models.pipeline import Predictions
from workers.exports import csv_chunks
from workers.store import Attempt


def write_artifact(attempt: Attempt, name: str, chunks: Iterable[bytes]) -> str:
    with writing(attempt.artifacts / name) as file:
        file.writelines(chunks)
    return name


def write_predictions(attempt: Attempt, frames: Iterable[pl.DataFrame]) -> str:
    return write_artifact(attempt, "predictions.csv", csv_chunks(frames))


def predictions_frame(
    index: pl.DataFrame,
    classes: list[str],
    predictions: Predictions,
    y: Array | None = None,
    folds: Array | None = None,
) -> pl.DataFrame:
    errors = {row: predictions.doubts[row].error for row in predictions.refused}
    error = pl.repeat(None, len(index), dtype=pl.String, eager=True).scatter(list(errors), list(errors.values()))
    answers = {
        "predicted": pl.Series(classes).gather(predictions.labels),
        **{f"p_{name}": pl.Series(p) for name, p in zip(classes, predictions.probabilities.T, strict=True)},
        "review": pl.Series(predictions.review),
    }
    columns = {
        **({} if y is None else {"truth": pl.Series([*classes, None]).gather(np.maximum(y, -1))}),
        **({} if folds is None else {"fold": pl.Series(folds + 1)}),
        **{name: values.scatter(list(errors), None) for name, values in answers.items()},
        "error": error,
    }
    names = {f"input_{each.name}" if each.name in columns else each.name: each for each in index}
    return pl.DataFrame(names | columns)
