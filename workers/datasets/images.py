"""A stored image set: each file as it came, and an index of names, labels and patients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from upath import UPath

from models.classifiers.base import Classifier
from models.evaluation.patients import Patients
from models.inputs.description import ImagesDescription
from models.pipeline import Intake
from models.shards import Map
from models.vision.bags import Picture
from models.vision.extraction import Extraction
from models.vision.intake import ImageIntake
from models.vision.pooling import PoolingHead
from workers.context import Context
from workers.datasets.base import Extracted, StoredDataset, read_frame

INDEX = "index.parquet"
FILES_PER_SHARD = 400


@dataclass(frozen=True)
class StoredImages(StoredDataset):
    folder: UPath
    description: ImagesDescription

    @cached_property
    def _index(self) -> pl.DataFrame:
        return read_frame(self.folder / INDEX)

    def _pictures(self, index: pl.DataFrame) -> list[Picture]:
        rows = index.select("stored", "microns_per_pixel", "is_slide").rows()
        return [Picture(self.folder / stored, scale, is_slide) for stored, scale, is_slide in rows]

    def frames(self) -> Iterator[pl.DataFrame]:
        yield self._index.select("file", "label", "patient", "width", "height", "microns_per_pixel", "is_slide")

    def index(self, also: str | None, but: Sequence[str] = ()) -> pl.DataFrame:
        return self._index.select("file", "patient")

    def labels(self, column: str | None) -> pl.Series:
        return self._index["label"]

    def patients(self, column: str | None, pattern: str | None, label: str | None) -> Patients | None:
        patients = Patients.read(self._index["file" if pattern else "patient"], "patient", pattern)
        return patients if patients.count else None

    def shuffled(self, seed: int, most: int) -> list[Picture]:
        """Some of the distinct pictures that are not slides."""
        distinct = self._index.filter(~pl.col("is_slide")).unique("pixels", keep="first", maintain_order=True)
        return self._pictures(distinct[np.random.default_rng(seed).permutation(len(distinct))[:most]])

    def extract(self, intake: Intake, scorer: Classifier | None, context: Context, stage: Map) -> Extracted:
        """Features are kept with the dataset, so that they go when it does."""
        assert isinstance(intake, ImageIntake) and isinstance(scorer, PoolingHead | None)
        order = context.order
        timings = order.model.model if order.model else order.store.backbones
        extraction = Extraction(intake, timings, self.folder / "features", context.attempt.scratch, scorer)
        files = extraction.run(self._pictures(self._index), context.map, stage)
        step = 1 if self.description.slides else FILES_PER_SHARD
        shards = [files[start : start + step] for start in range(0, len(files), step)]
        return Extracted(list(shards), self._index["pixels"].to_numpy(), [])
