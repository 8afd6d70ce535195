"""Predictions in the shape that callers get them."""

from itertools import compress
from typing import Any

from app.errors import problem_body
from models.pipeline import Pipeline, Predictions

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
    for row, doubt in predictions.doubts.items():
        found[row] = refusal(doubt.error) if doubt.error else found[row] | {"warnings": doubt.warnings}
    return found
