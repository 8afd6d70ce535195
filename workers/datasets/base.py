from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl
from upath import UPath

from models.arrays import Array
from models.classifiers.base import Classifier
from models.evaluation.patients import Patients
from models.files import writing
from models.inputs.description import Description
from models.inputs.table_plan import stray_text
from models.pipeline import Intake
from models.shards import Map, Source
from workers.context import Context

DESCRIPTION = "description.json"


@dataclass(frozen=True)
class Extracted:
    """A dataset as an intake's rows of numbers."""

    sources: list[Sequence[Source]]
    hashes: Array
    """Equal for copies."""
    unreadable: list[tuple[int, str]]
    """Per shard, the first row and column that has text where a number belongs."""

    def refuse_unreadable(self) -> None:
        for row, column in self.unreadable:
            raise stray_text(f"Data row {row + 1}", column)


class StoredDataset(ABC):
    @abstractmethod
    def frames(self) -> Iterator[pl.DataFrame]:
        """The data as a user downloads it, part by part."""

    @abstractmethod
    def index(self, also: str | None, but: Sequence[str] = ()) -> pl.DataFrame:
        """What names each row: `row` or `file`, and the identifiers, with and without these columns."""

    @abstractmethod
    def labels(self, column: str | None) -> pl.Series: ...

    @abstractmethod
    def patients(self, column: str | None, pattern: str | None, label: str | None) -> Patients | None:
        """From the column, or else from wherever they can be found."""

    @abstractmethod
    def extract(self, intake: Intake, scorer: Classifier | None, context: Context, stage: Map) -> Extracted:
        """`scorer` is the classifier that the rows are for, if it is already trained."""


def write_frame(path: UPath, frame: pl.DataFrame) -> None:
    with writing(path) as file:
        frame.write_parquet(file, compression="lz4", statistics=False)


def read_frame(path: UPath, columns: list[int] | None = None) -> pl.DataFrame:
    with path.open("rb") as file:
        return pl.read_parquet(file, columns=columns)


def write_description(folder: UPath, description: Description) -> None:
    with writing(folder / DESCRIPTION) as file:
        file.write(description.model_dump_json().encode())
