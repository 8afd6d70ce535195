from typing import ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from models.shards import Shards
from workers.context import Context
from workers.jobs.base import Outcome
from workers.jobs.scoring import ScoringJob


class PredictResult(BaseModel):
    rows: int
    errors: int = Field(0, description="Rows that got an error in place of an answer.")
    tiles: int | None = Field(None, description="Slides: the tiles of tissue that were read.")
    warnings: list[str] = Field(default_factory=list, description="Images: each warning that any of them got.")


class Predict(ScoringJob):
    """Answer for every row of a dataset, as `predictions.csv` in the input's order."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset": "DATASET_ID", "model": "breast"}]})
    kind: ClassVar[str] = "predict"
    Result: ClassVar[type[BaseModel]] = PredictResult

    def run(self, context: Context) -> Outcome:
        """A derived dataset's rows are answered from its root, since a model takes raw input."""
        from workers.datasets import StoredImages, open_dataset
        from workers.datasets.derived import root_rows
        from workers.predicting import TableScoring, publish_images

        data, model = open_dataset(context.order.dataset), self.open_model(context)
        columns, pipeline = self.columns_as_trained(data.description, model.training), model.predictor
        assert context.order.given
        labelling, rows = (
            self.labelling(columns, model.training),
            root_rows(context.order.given.dataset, data.description.rows),
        )
        rows = np.ones(data.description.rows, dtype=bool) if rows is None else rows
        result = PredictResult(rows=np.count_nonzero(rows))
        if isinstance(data, StoredImages):
            y = data.encode(None, labelling, pipeline.classes)
            shards = Shards.of(self.extract(data, pipeline.intake, model, context).sources, y, y).where(rows)
            patients, index = self.patients(data, columns), next(data.index(None)).filter(rows)
            names = patients.names.filter(rows) if patients else None
            artifacts, result.tiles, result.warnings = publish_images(pipeline, shards, index, names, context)
            return Outcome(result.model_dump(), artifacts)
        label = (
            columns.label if columns.label and data.description.find([columns.label])[0].missing < len(rows) else None
        )
        intake, identifiers = self.reading(pipeline.intake), data.index_places(columns.group, columns.ignore)
        assert intake.kind == "table"
        scoring = TableScoring(pipeline, intake, identifiers, label, labelling, context.attempt)
        artifact, result.errors = scoring.run(data, rows, context.stage("predicting", 0, 0.97))
        return Outcome(result.model_dump(), [artifact])
