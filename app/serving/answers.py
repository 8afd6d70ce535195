"""Predictions in the shape that callers get them."""

from itertools import compress
from typing import Any

import numpy as np

from app.errors import problem_body
from models.arrays import Array
from models.pipeline import Pipeline, Predictions
from models.reduction.reducer import Reducer
from models.screen import Doubt

Answer = dict[str, Any]


def refusal(detail: str) -> Answer:
    return {"error": problem_body(422, detail)}


def answers(pipeline: Pipeline, predictions: Predictions) -> list[Answer]:
    classes, sets = pipeline.classes, predictions.plausible
    rows = zip(
        predictions.labels.tolist(),
        predictions.probabilities.tolist(),
        [None] * len(predictions.labels) if sets is None else sets.tolist(),
        predictions.review.tolist(),
        strict=False,
    )
    found: list[Answer] = [
        {
            "label": classes[label],
            "probabilities": dict(zip(classes, probabilities, strict=False)),
            "plausible": plausible and list(compress(classes, plausible)),
            "review": review,
            "warnings": (),
        }
        for label, probabilities, plausible, review in rows
    ]
    return _with_doubts(found, predictions.doubts) if predictions.doubts else found


def coordinates(reducer: Reducer, x: Array) -> list[Answer]:
    doubts = reducer.screen.inspect(x) if reducer.screen else {}
    with np.errstate(all="ignore"):  # a row that gets an error may hold infinities
        return _with_doubts([{"values": row, "warnings": ()} for row in reducer.transform(x).tolist()], doubts)


def _with_doubts(found: list[Answer], doubts: dict[int, Doubt]) -> list[Answer]:
    for row, doubt in doubts.items():
        found[row] = refusal(doubt.error) if doubt.error else found[row] | {"warnings": doubt.warnings}
    return found
