"""A BentoML service, with its adaptive batching when the settings ask for batches."""

from pathlib import Path
from typing import Any

import bentoml

from benchmarks.peers.settings import Assignment

ASSIGNMENT = Assignment.read()
SETTINGS = ASSIGNMENT.settings

Input: Any = list[float] if ASSIGNMENT.model == "svm" else Path
api = bentoml.api(batchable=SETTINGS.batch > 1, max_batch_size=max(SETTINGS.batch, 2))


@bentoml.service(
    workers=SETTINGS.workers,
    threads=max(SETTINGS.threads, 1),
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
)
class Classifier:
    def __init__(self) -> None:
        self.model = ASSIGNMENT.load()

    def classify(self, inputs: list[Input]) -> list[list[float]]:
        return self.model.predict(inputs if ASSIGNMENT.model == "svm" else [f.read_bytes() for f in inputs])

    if SETTINGS.threads:

        @api
        def predict(self, inputs: list[Input]) -> list[list[float]]:
            return self.classify(inputs)

    else:

        @api
        async def predict(self, inputs: list[Input]) -> list[list[float]]:
            return self.classify(inputs)
