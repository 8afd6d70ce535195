from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from models.pipeline import Pipeline, Predictions
from models.shards import Shard, Shards
from models.vision.bags import BagFile
from models.vision.pooling import PoolingHead
from models.vision.preprocessing import Tiling
from workers.context import Context
from workers.jobs.base import Outcome
from workers.jobs.scoring import ScoringJob
from workers.store import Attempt

if TYPE_CHECKING:
    import polars as pl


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
        from workers.artifacts import predictions_frame, write_predictions
        from workers.datasets import open_dataset

        data, model = open_dataset(context.order.dataset), self.open_model(context)
        columns, pipeline = self.columns_as_trained(data.description, model.training), model.predictor
        result = PredictResult(rows=data.description.rows)
        y = np.full(result.rows, -1, dtype=np.int32)
        if columns.label or data.description.kind == "images":
            y = self.labelling(columns, model.training).encode(data.labels(columns.label), pipeline.classes)
        index, has_truth = data.index(also=columns.group, but=columns.ignore), (y >= 0).any()
        parts = Shards.of(self.extract(data, model, context).sources, y, y).parts
        if data.description.kind == "images":
            patients = self.patients(data, columns)
            predictions = Predictions.join(context.map(pipeline.predict_shard, parts))
            frame = predictions_frame(index, pipeline.classes, predictions, y if has_truth else None)
            return _publish_images(frame, patients.names if patients else None, pipeline, predictions, parts, context)

        def frames() -> Iterator["pl.DataFrame"]:
            start, stage = 0, context.stage("predicting", 0.3, 0.99)
            for part, predictions in zip(parts, stage(pipeline.predict_shard, parts), strict=True):
                names = index.slice(start, len(part.y))
                yield predictions_frame(names, pipeline.classes, predictions, part.y if has_truth else None)
                start += len(part.y)
                result.errors += len(predictions.refused)

        artifact = write_predictions(context.attempt, frames())
        return Outcome(result.model_dump(), [artifact])


def _publish_images(
    frame: "pl.DataFrame",
    patients: "pl.Series | None",
    pipeline: Pipeline,
    predictions: Predictions,
    parts: Sequence[Shard],
    context: Context,
) -> Outcome:
    import polars as pl

    from workers.artifacts import patients_frame, write_predictions

    warnings = sorted({warning for doubt in predictions.doubts.values() for warning in doubt.warnings})
    result, artifacts, slides, row = PredictResult(rows=len(frame), warnings=warnings), [], {}, 0
    for file in (file for part in parts for file in part.files):
        if isinstance(file, BagFile) and file.pictures[0].is_slide:
            slides[row] = file, pipeline.explained(int(predictions.labels[row]))
        row += len(file)
    if slides:
        drawn = list(context.stage("heat maps", 0.92, 0.99)(partial(_draw, pipeline, context.attempt), slides.items()))
        heatmaps, regions, tiles = map(list, zip(*drawn, strict=True))
        blank = partial(pl.Series, [None] * len(frame), dtype=pl.String)
        frame = frame.with_columns(
            heatmap=blank().scatter(list(slides), heatmaps), regions=blank().scatter(list(slides), regions)
        )
        artifacts, result.tiles = [*heatmaps, *regions], sum(tiles)
    if patients is not None:
        artifacts.append(
            write_predictions(context.attempt, [patients_frame(frame, patients, pipeline)], "patients.csv")
        )
    return Outcome(result.model_dump(), [write_predictions(context.attempt, [frame]), *artifacts])


def _draw(pipeline: Pipeline, attempt: Attempt, slide: tuple[int, tuple[BagFile, int]]) -> tuple[str, str, int]:
    from models.explanation.slide_map import map_slide
    from workers.artifacts import write_artifact

    (row, (file, label)), head, intake = slide, pipeline.classifier, pipeline.intake
    assert intake.kind == "images" and isinstance(head, PoolingHead)
    tiling = intake.backbone.preprocessing
    assert isinstance(tiling, Tiling)
    png, regions = map_slide(head, tiling, file, label, pipeline.classes[label])
    return (
        write_artifact(attempt, f"heatmap-{row}.png", [png]),
        write_artifact(attempt, f"regions-{row}.geojson", [regions]),
        len(file.read()[0].cells) * tiling.cell**2 // (tiling.views * tiling.tile[0] * tiling.tile[1]),
    )
