from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from models.shards import Shards
from workers.context import Context
from workers.jobs.base import Outcome
from workers.jobs.scoring import ScoringJob

if TYPE_CHECKING:
    import polars as pl


class PredictResult(BaseModel):
    rows: int
    errors: int = Field(description="Rows that got an error in place of an answer.")


class Predict(ScoringJob):
    """Answer for every row of a dataset, as `predictions.csv` in the input's order."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset": "DATASET_ID", "model": "breast"}]})
    kind: ClassVar[str] = "predict"
    Result: ClassVar[type[BaseModel]] = PredictResult

    def run(self, context: Context) -> Outcome:
        from workers.artifacts import predictions_frame, write_predictions
        from workers.datasets import open_dataset

        data, model = open_dataset(context.order.dataset), self.open_model(context)
        columns, pipeline = self.columns_as_trained(data.description, model.training), model.pipeline
        result = PredictResult(rows=data.description.rows, errors=0)
        y = np.full(result.rows, -1, dtype=np.int32)
        if columns.label or data.description.kind == "images":
            y = self.labelling(columns, model.training).encode(data.labels(columns.label), pipeline.classes)
        index, has_truth = data.index(also=columns.group, but=columns.ignore), (y >= 0).any()
        parts = Shards.of(self.extract(data, model, context).sources, y, y).parts

        def frames() -> Iterator["pl.DataFrame"]:
            start, stage = (
                0,
                context.stage("predicting", 0.9 if pipeline.intake.kind == "images" else 0.3, 0.99),
            )
            for part, predictions in zip(parts, stage(pipeline.predict_shard, parts), strict=True):
                names = index.slice(start, len(part.y))
                yield predictions_frame(names, pipeline.classes, predictions, part.y if has_truth else None)
                start += len(part.y)
                result.errors += len(predictions.refused)

        artifact = write_predictions(context.attempt, frames())
        return Outcome(result.model_dump(), [artifact])
