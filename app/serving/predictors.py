"""A model version in memory. These know no transport: every protocol is a translation onto them."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from app import metrics
from app.catalog.database import Record
from app.serving.answers import Answer, answers, refusal
from app.serving.batcher import Batcher
from app.settings import CORES
from models import checkpoint
from models.errors import InputError
from models.explanation.keywords import Vocabulary
from models.inputs.dialect import TextOptions
from models.inputs.table_intake import RecordReader, TableIntake
from models.pipeline import Pipeline
from models.vision.bags import as_rows
from models.vision.intake import ImageIntake
from models.vision.pooling import PoolingHead
from models.vision.reader import Reading
from workers.store import Attempt, Store

MOST_RECORDS = 100_000
INLINE_CELLS = 4_000_000  # multiplications that take the event loop about a millisecond
COMPILED_GROWTH = 3  # measured: a compiled graph holds about this many times its weights


@dataclass(frozen=True, slots=True)
class Version:
    model: str
    version: int
    ref: str
    made_by: Attempt

    @classmethod
    def of(cls, row: Record, store: Store) -> "Version":
        return cls(row.model, row.version, f"{row.model}@{row.version}", store.attempt(row.job, row.attempt))


@dataclass(frozen=True, slots=True)
class Explaining:
    label: int | None
    """The class to explain, if one was asked for."""
    overlay_only: bool
    vocabulary: Vocabulary


class Predictor:
    arithmetic: dict[str, str]

    def __init__(self, version: Version, pipeline: Pipeline) -> None:
        self.pipeline, self.size = pipeline, 2 * _array_bytes(pipeline.model_dump()) + (64 << 10)
        self.counter = metrics.PREDICTIONS.labels(version.model, version.version)
        self.heading = {
            "model": version.model,
            "version": version.version,
            "calibrated": pipeline.calibration is not None,
            "positive": pipeline.positive,
            "threshold": pipeline.decision.threshold,
        }


class TablePredictor(Predictor):
    def __init__(self, version: Version, pipeline: Pipeline, intake: TableIntake) -> None:
        super().__init__(version, pipeline)
        self.arithmetic = {"precision": "f64", "device": "cpu", "reason": "Table models always run in f64."}
        self._intake, self._reader = intake, RecordReader(intake)
        self._batcher = Batcher(self.records)
        self.most_inline = max(1, min(64, INLINE_CELLS * 16 // self.size))
        """More records than this belong in a thread."""
        self.batched = self._batcher.submit

    def records(self, records: Sequence[object]) -> list[Answer]:
        rows, refused = [], {}
        for place, record in enumerate(records):
            try:
                rows.append(self._reader.read(record))
            except InputError as error:
                refused[place] = refusal(str(error))
        found = answers(self.pipeline, self.pipeline.predict(self._reader.matrix(rows))) if rows else []
        if not refused:
            return found
        answered = iter(found)
        return [refused.get(place) or next(answered) for place in range(len(records))]

    def csv(self, name: str, content: bytes, options: TextOptions) -> list[Answer]:
        from models.inputs.delimited import DelimitedFile

        found: list[Answer] = []
        for block in DelimitedFile(io.BytesIO(content), name, options).blocks():
            if len(found) + len(block.lines) > MOST_RECORDS:
                raise too_many_records()
            predictions = self.pipeline.predict(self._intake.read_frame(block.frame, name))
            for row in predictions.refused:
                doubt = predictions.doubts[row]
                doubt.error = f"{name}, line {block.lines[row]}: {doubt.error}"
            found += answers(self.pipeline, predictions)
        return found


class ImagePredictor(Predictor):
    def __init__(self, version: Version, pipeline: Pipeline, intake: ImageIntake) -> None:
        super().__init__(version, pipeline)
        self._reader = reader = intake.start(version.made_by.model, streams=CORES)
        precision = reader.arithmetic.precision
        self.arithmetic = {"precision": precision, "device": reader.device, "reason": reader.reason}
        graph = reader.arithmetic.graph
        self.size += COMPILED_GROWTH * sum(blob.size() for blob in ([graph.bin] if graph else intake.backbone.weights))

    def image(self, content: bytes, microns_per_pixel: float | None, explaining: Explaining | None) -> list[Answer]:
        try:
            reading = self._reader.read(content, microns_per_pixel)
        except InputError as error:
            return [refusal(str(error))]
        predictions = self.pipeline.predict(as_rows([reading.bag]))
        [answer] = answers(self.pipeline, predictions)
        if explaining:
            answer["explanation"] = self._explain(reading, int(predictions.labels[0]), explaining)
        return [answer]

    def _explain(self, reading: Reading, predicted: int, explaining: Explaining) -> dict[str, object]:
        from models.explanation.explain import explain
        from models.explanation.heatmap import as_png, overlay, picture_heat

        pipeline, head = self.pipeline, self.pipeline.classifier
        assert isinstance(head, PoolingHead)
        label = pipeline.explained(predicted) if explaining.label is None else explaining.label
        heat = picture_heat(head, self._reader.backbone.preprocessing, reading, label)
        if explaining.overlay_only:
            return {"png": as_png(overlay(reading.pixels, heat, reading.aspect))}
        return {"class": pipeline.classes[label], **explain(reading, heat, explaining.vocabulary)}


def too_many_records() -> InputError:
    return InputError(f"A request takes at most {MOST_RECORDS:,} records. Use a `predict` job for more.")


def load_predictor(version: Version) -> TablePredictor | ImagePredictor:
    """Checking the probes also warms it up."""
    pipeline = checkpoint.load(version.made_by.checkpoint).pipeline
    if isinstance(pipeline.intake, TableIntake):
        return TablePredictor(version, pipeline, pipeline.intake)
    return ImagePredictor(version, pipeline, pipeline.intake)


def _array_bytes(value: object) -> int:
    if isinstance(value, dict | list):
        return sum(map(_array_bytes, value.values() if isinstance(value, dict) else value))
    return getattr(value, "nbytes", 64)
