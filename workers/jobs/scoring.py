"""What the jobs that apply a stored model share."""

import dataclasses
from typing import TYPE_CHECKING, Any

from pydantic import Field

from models import checkpoint
from models.errors import InputError
from models.inputs.cells import fold
from models.inputs.description import Description
from models.inputs.labels import Labelling, find_positive
from models.inputs.names import match_columns
from models.inputs.table_intake import Feature, TableIntake
from models.pipeline import Intake
from workers.context import Context
from workers.jobs.base import Columns, DatasetJob

if TYPE_CHECKING:
    from workers.datasets.base import Extracted, StoredDataset


class ScoringJob(DatasetJob):
    model: str = Field(
        max_length=200,
        description="`name`, `name@3` or `name@alias`, as it is on submission.",
        json_schema_extra={"x-names": "model"},
    )

    @property
    def model_used(self) -> str:
        return self.model

    def check(self, dataset: Description, model: dict[str, Any] | None) -> None:
        assert model
        if model["task"] != "predict":
            raise InputError("The model is a projection, and makes no predictions. Use its `/transform` route.")
        if model["kind"] != dataset.kind:
            raise InputError(f"The model takes {model['kind']} input, and the dataset's kind is {dataset.kind}.")
        columns = self.columns(dataset)
        find_positive(model["classes"], self.positive)
        if dataset.kind == "table":
            given = [column.name for column in dataset.columns if column.name not in columns.ignore]
            match_columns([column["name"] for column in model["columns"]], given, "The dataset")
        elif (bands := model["preprocessing"].get("bands")) is None and dataset.are_cubes:
            raise InputError("The dataset holds cubes, and the model takes images.")
        elif bands and (bands != dataset.bands or dataset.slides):
            raise InputError(
                f"The model takes pictures of {bands} bands, and no slides. The dataset's have {dataset.bands}."
            )
        elif dataset.slides and "tile" not in model["preprocessing"]:
            raise InputError("The dataset has whole slides, which only a `dml` or `mil` model can read.")
        elif dataset.slides_without_scale and model["preprocessing"]["microns_per_pixel"]:
            raise InputError(
                f"{dataset.slides_without_scale} of the slides carry no scale, so they cannot be brought to the "
                "model's. Upload them with `microns_per_pixel`."
            )

    def open_model(self, context: Context) -> checkpoint.Checkpoint:
        assert context.order.model
        return checkpoint.load(context.order.model.checkpoint)

    def columns_as_trained(self, dataset: Description, training: checkpoint.Training | None) -> Columns:
        """Where the request names no label or patient column, the model's own, if the dataset has them."""
        columns = self.columns(dataset)
        if training is None or dataset.kind != "table":
            return columns
        label, group = (dataset.spelling(name) for name in (training.label, training.group))
        return dataclasses.replace(columns, label=columns.label or label, group=columns.group or group)

    def labelling(self, columns: Columns, training: checkpoint.Training | None) -> Labelling:
        if training is None:
            return Labelling(self.label_map, columns.missing_labels)
        return Labelling(self.label_map or training.label_map, columns.missing_labels or training.missing_labels)

    def reading(self, intake: Intake) -> Intake:
        """With the request's own `missing`."""
        if not isinstance(intake, TableIntake) or not self.missing:
            return intake
        also = {fold(name): values for name, values in self.missing.items()}
        columns = [
            Feature(**column.model_dump() | {"missing": column.missing + also.get(fold(column.name), [])})
            for column in intake.columns
        ]
        return TableIntake(columns=columns)

    def extract(
        self, data: "StoredDataset", intake: Intake, model: checkpoint.Checkpoint, context: Context
    ) -> "Extracted":
        stage = context.stage("features", 0, 0.9 if intake.kind != "table" else 0.3)
        return data.extract(self.reading(intake), model.predictor.classifier, context, stage)
