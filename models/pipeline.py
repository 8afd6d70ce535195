"""The one way from input to an answer, in validation, in batch jobs and online."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from models.arrays import Array, softmax
from models.classifiers.base import Classifier
from models.decision import Calibration, Decision
from models.inputs.table_intake import TableIntake
from models.inputs.table_screen import TableScreen
from models.parts import OneOf, Part
from models.reference import Reference
from models.screen import Doubt, Screen
from models.shards import Shard, Shards
from models.steps.base import Step
from models.vision.intake import ImageIntake
from models.vision.pixel_intake import PixelIntake

REFERENCE_ROWS, REFERENCE_CELLS = 20_000, 2_000_000

Intake = Annotated[TableIntake | ImageIntake | PixelIntake, Field(discriminator="kind")]


@dataclass(slots=True)
class Predictions:
    probabilities: Array
    labels: Array
    plausible: Array | None
    review: Array
    doubts: dict[int, Doubt]

    @classmethod
    def join(cls, batches: Iterable["Predictions"]) -> "Predictions":
        parts, start = list(batches), 0
        doubts: dict[int, Doubt] = {}
        for part in parts:
            doubts |= {start + row: doubt for row, doubt in part.doubts.items()}
            start += len(part.labels)
        plausible = [part.plausible for part in parts if part.plausible is not None]
        return cls(
            np.concatenate([part.probabilities for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate(plausible) if plausible else None,
            np.concatenate([part.review for part in parts]),
            doubts,
        )

    @property
    def refused(self) -> list[int]:
        """The rows that got an error, and whose figures mean nothing."""
        return [row for row, doubt in self.doubts.items() if doubt.error]

    def take(self, rows: Array) -> "Predictions":
        places = np.flatnonzero(np.isin(rows, list(self.doubts))).tolist()
        return Predictions(
            self.probabilities[rows],
            self.labels[rows],
            None if self.plausible is None else self.plausible[rows],
            self.review[rows],
            {place: self.doubts[rows[place]] for place in places},
        )


class Pipeline(Part):
    """`intake` turns a record or an image into a row of numbers, and `predict` takes it from there."""

    intake: Intake
    classes: list[str]
    screen: OneOf[Screen]
    steps: list[OneOf[Step]]
    classifier: OneOf[Classifier]
    calibration: Calibration | None
    decision: Decision
    at_chance: bool = False
    reference: Reference | None = None
    """Of a table model's training rows."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.decision.positive not in (None, *range(len(self.classes))):
            raise ValueError("the positive class is none of the classes")
        if {len(each) for each in (self.decision.class_weights, self.decision.floors) if each is not None} != {
            len(self.classes)
        }:
            raise ValueError("the decision is for another number of classes")
        if self.intake.kind == "table" and getattr(self.screen, "names", None) != self.intake.names:
            raise ValueError("the screen is for other columns")
        return self

    @cached_property
    def positive(self) -> str | None:
        return None if self.decision.positive is None else self.classes[self.decision.positive]

    @cached_property
    def _identity(self) -> Array:
        return np.eye(len(self.classes), dtype=bool)

    def probabilities(self, x: Array) -> Array:
        for step in self.steps:
            x = step.transform(x)
        scores = self.classifier.scores(x)
        return self.calibration.apply(scores) if self.calibration else softmax(scores.astype(np.float64))

    def predict(self, x: Array) -> Predictions:
        doubts = self.screen.inspect(x)
        if doubts and (refused := [row for row, doubt in doubts.items() if doubt.error]):
            x = x.copy()
            x[refused] = 0
        probabilities = self.probabilities(x)
        labels = self.decision.labels(probabilities)
        if self.decision.floors is None:
            plausible, review = None, np.zeros(len(x), dtype=bool)
        else:
            chosen = self._identity.take(labels, axis=0)
            plausible = probabilities >= self.decision.floors
            review = np.logical_or.reduce(plausible > chosen, axis=1)
            plausible |= chosen
        if self.at_chance:
            review[:] = True
        if doubts:
            review[[row for row, doubt in doubts.items() if doubt.review]] = True
        return Predictions(probabilities, labels, plausible, review, doubts)

    def explained(self, label: int) -> int:
        """The class that an answer with this label is explained by, unless another is asked for."""
        return label if self.decision.positive is None else self.decision.positive

    def weighed(self, seed: int, shards: Shards) -> "Pipeline":
        """With what is learnt from the finished model: what it relies on, and what it usually sees and says."""
        if self.intake.kind != "table":
            return self
        assert isinstance(self.screen, TableScreen)
        x = shards.bounded(REFERENCE_ROWS, REFERENCE_CELLS, seed).rows()
        screen = self.screen.weighed(self.probabilities, np.random.default_rng(seed).permutation(x))
        return self.model_copy(update={"screen": screen, "reference": Reference.of(self.intake, x)})

    def predict_shard(self, shard: Shard) -> Predictions:
        return self.predict(shard.x)
