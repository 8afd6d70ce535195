from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from models.arrays import Array
from models.checkpoint import Checkpoint
from models.errors import InputError, listing
from models.evaluation.fingerprints import Fingerprints
from models.evaluation.metrics import measure
from models.inputs.description import Description
from models.inputs.labels import UNKNOWN_CLASS, find_positive
from models.inputs.table_plan import are_fine
from models.pipeline import Predictions
from models.shards import Shards
from workers.context import Context
from workers.jobs.base import NO_GROUP, Outcome, Subgroups
from workers.jobs.scoring import ScoringJob

if TYPE_CHECKING:
    from workers.datasets import StoredImages, StoredTable
    from workers.examples import Examples


class Overlap(BaseModel):
    rows: int = Field(description="Rows left out of the score: copies of training rows, and their patients' rows.")
    patients: int = Field(description="Patients who were in the training data.")


class EvaluateResult(BaseModel):
    rows: int = Field(description="Rows in the score.")
    positive: str | None
    metrics: dict[str, Any] | None = Field(description="Null if no row is left to score.")
    overlap: Overlap | None = Field(description="Null for imported weights, whose training data is unknown.")
    warnings: list[str]


class Evaluate(ScoringJob):
    """Score a model on a labelled dataset, leaving out whatever it was trained on."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset": "DATASET_ID", "model": "breast"}]})
    kind: ClassVar[str] = "evaluate"
    Result: ClassVar[type[BaseModel]] = EvaluateResult

    subgroups: Subgroups = Field(default_factory=list)

    def check(self, dataset: Description, model: dict[str, Any] | None) -> None:
        super().check(dataset, model)
        self.check_subgroups(dataset, self.subgroups)
        assert model
        if dataset.kind == "table" and not (self.label or dataset.spelling(model["label"])):
            raise InputError(f"The dataset has no column {model['label']!r}. Name its label column in `label`.")
        if dataset.kind == "images" and not dataset.classes:
            raise InputError("The images have no labels. Put them in a folder per class, or add a labels.csv.")

    def run(self, context: Context) -> Outcome:
        from models.evaluation.report import Report
        from workers.artifacts import predictions_frame, write_artifact, write_predictions
        from workers.datasets import StoredTable, open_dataset

        data, model = open_dataset(context.order.dataset), self.open_model(context)
        pipeline, (examples, shards) = model.predictor, self._examples(data, model, context)
        seen, overlap = _seen(examples, model, data.description)
        predictions = Predictions.join(context.map(pipeline.predict_shard, shards.parts))
        counts = (examples.y >= 0) & ~seen
        counts[predictions.refused] = False
        scored = np.flatnonzero(counts)
        positive = find_positive(pipeline.classes, self.positive) if self.positive else pipeline.decision.positive
        result = EvaluateResult(
            rows=len(scored),
            positive=None if positive is None else pipeline.classes[positive],
            metrics=None,
            overlap=overlap,
            warnings=examples.notes,
        )
        if overlap is None:
            result.warnings.append("The weights were trained elsewhere, so overlap with their data is unknown.")
        elif overlap.rows:
            result.warnings.append(f"Left out {overlap.rows:,} row(s) that overlap with the training data.")
        if refused := predictions.refused:
            first = predictions.doubts[refused[0]].error
            result.warnings.append(f"Left out {len(refused):,} row(s) that got no answer. Row {refused[0]}: {first}")
        y, predictions, columns = examples.y[scored], predictions.take(scored), self.columns(data.description)
        if len(scored):
            result.metrics = measure(y, examples.groups[scored], predictions, pipeline, positive, self.seed)
            if self.subgroups and isinstance(data, StoredTable):
                result.metrics["subgroups"] = data.subgroups(
                    self.subgroups, columns.missing, scored, y, predictions, positive
                )
        report = Report(
            name=self.model,
            model=model,
            kind=self.kind,
            request=self.as_reported(),
            rows=data.description.rows,
            data_hash=data.description.data_hash,
            method=f"Scored on {len(scored):,} of them, with no fitting."
            if len(scored)
            else "No row is left to score.",
            y=y,
            probabilities=predictions.probabilities,
            **result.model_dump(include={"positive", "metrics", "warnings"}),
        ).render()
        frame = predictions_frame(data.rows_of(scored, columns.group), pipeline.classes, predictions, y)
        artifacts = [
            write_artifact(context.attempt, "report.html", [report]),
            write_predictions(context.attempt, [frame]),
        ]
        return Outcome(result.model_dump(), artifacts)

    def _examples(
        self, data: "StoredTable | StoredImages", model: Checkpoint, context: Context
    ) -> tuple["Examples", Shards]:
        import polars as pl

        from workers.examples import Examples

        training, classes = model.training, model.predictor.classes
        columns = self.columns_as_trained(data.description, training)
        y = data.encode(columns.label, self.labelling(columns, training), classes)
        if (y == UNKNOWN_CLASS).any():
            strangers = pl.concat(data.labels(columns.label)).filter(y == UNKNOWN_CLASS).unique().sort().to_list()
            raise InputError(
                f"The labels {listing(strangers)} are none of the model's classes, {listing(classes)}. "
                "Rename them by `label_map`."
            )
        patients = self.patients(data, columns)
        if training and training.group_pattern and not self.group_pattern and self.group != NO_GROUP:
            with suppress(InputError):  # names of another form cannot be the training patients'
                patients = data.patients(columns.group, training.group_pattern, columns.label)
        intake, dataset, keep = model.predictor.intake, data.description, None
        rows_identify = training is None or len(Fingerprints.read(training.fingerprints[:1]).rows) > 0
        if training and training.identity and dataset.kind == "table" and intake.kind == "table":
            if all(map(dataset.spelling, training.identity.names)):
                intake, keep = training.identity, training.identity.narrowing(intake)
            else:
                rows_identify = are_fine(dataset.find(intake.names), dataset.rows)
        examples = Examples.of(data, self.extract(data, intake, model, context), y, patients, rows_identify, context)
        return examples, examples.shards().through(*filter(None, [keep]))


def _seen(examples: "Examples", model: Checkpoint, dataset: Description) -> tuple[Array, Overlap | None]:
    """A patient with one row in the training data was a training patient, under whatever name."""
    if model.training is None:
        return np.zeros(len(examples.y), dtype=bool), None
    known = examples.overlap(Fingerprints.read(model.training.fingerprints))
    groups = np.unique(examples.groups[known | (dataset.data_hash == model.training.data_hash)])
    seen = np.isin(examples.groups, groups)
    return seen, Overlap(rows=seen.sum(), patients=len(groups))
