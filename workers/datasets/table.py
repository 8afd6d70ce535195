"""A stored table: Parquet parts that hold every cell as the text it was, so that nothing is lost to a type."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from upath import UPath

from models.arrays import Array
from models.classifiers.base import Classifier
from models.evaluation.fingerprints import hash_rows
from models.evaluation.patients import Patients, find_patients
from models.files import write_array
from models.inputs import cells
from models.inputs.delimited import DelimitedFile
from models.inputs.description import ColumnProfile, Finding, TableDescription
from models.inputs.names import match_columns
from models.inputs.profile import ColumnProfiler, findings
from models.inputs.table_formats import as_text
from models.inputs.table_intake import TableIntake
from models.pipeline import Intake
from models.shards import Map, RowFile
from workers.context import Context
from workers.datasets.base import Extracted, StoredDataset, read_frame, write_description, write_frame
from workers.jobs.read_dataset import DatasetOptions


def store_table(name: str, upload: UPath, options: DatasetOptions, folder: UPath) -> TableDescription:
    profilers: list[ColumnProfiler] = []
    parts: list[int] = []
    with upload.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
        with as_text(name, stream, options, options.sheet) as text:
            file = DelimitedFile(text.stream, name, text.options)
            for block in file.blocks():
                if not profilers:
                    named = match_columns(list(options.types), block.frame.columns, name)
                    asked = dict(zip(named, options.types.values(), strict=True))
                    profilers = [
                        ColumnProfiler(each, asked.get(each), text.types.get(each)) for each in block.frame.columns
                    ]
                for profiler, texts in zip(profilers, block.frame, strict=True):
                    profiler.add(texts, block.lines)
                write_frame(part_path(folder, len(parts)), block.frame)
                parts.append(len(block.frame))
    columns = [profiler.finish() for profiler in profilers]
    found = findings(columns, sum(parts))
    if file.dialect.titles:
        found.append(Finding(kind="title", message=f"Skipped {file.dialect.titles} line(s) above the table."))
    description = TableDescription(
        file=name, rows=sum(parts), data_hash=digest, findings=found, columns=columns, parts=parts
    )
    write_description(folder, description)
    return description


def part_path(folder: UPath, number: int) -> UPath:
    return folder / f"part-{number}.parquet"


@dataclass(frozen=True)
class StoredTable(StoredDataset):
    folder: UPath
    description: TableDescription

    @property
    def _parts(self) -> list[UPath]:
        return [part_path(self.folder, number) for number in range(len(self.description.parts))]

    @property
    def _identifiers(self) -> list[str]:
        return [column.name for column in self.description.columns if column.type == "id"]

    def _read(self, names: list[str]) -> pl.DataFrame:
        # By position: Polars takes a name such as `*` or `^x$` for a pattern.
        places = [place for place, column in enumerate(self.description.columns) if column.name in names]
        return pl.concat([read_frame(part, places) for part in self._parts]) if places else pl.DataFrame()

    def frames(self) -> Iterator[pl.DataFrame]:
        for part in self._parts:
            yield pl.DataFrame(map(_typed, self.description.columns, read_frame(part)))

    def index(self, also: str | None, but: Sequence[str] = ()) -> pl.DataFrame:
        identifiers = self._read([name for name in [*self._identifiers, also] if name and name not in but])
        named = [texts.alias("input_row") if texts.name == "row" else texts for texts in identifiers]
        return pl.DataFrame([pl.int_range(self.description.rows, eager=True).alias("row"), *named])

    def labels(self, column: str | None) -> pl.Series:
        assert column
        return self._read([column]).to_series()

    def patients(self, column: str | None, pattern: str | None, label: str | None) -> Patients | None:
        if column:
            return Patients.read(self._read([column]).to_series(), column, pattern)
        return find_patients(self._read([name for name in self._identifiers if name != label]))

    def extract(self, intake: Intake, scorer: Classifier | None, context: Context, stage: Map) -> Extracted:
        assert isinstance(intake, TableIntake)
        sizes = self.description.parts
        files = [context.attempt.scratch / f"rows-{number}.npy" for number in range(len(sizes))]
        found = list(stage(partial(_extract, intake), zip(self._parts, files, strict=True)))
        unreadable = [
            (sum(sizes[:number]) + row, intake.names[column])
            for number, (_, places) in enumerate(found)
            for row, column in places
        ]
        sources = [[RowFile(file, size)] for file, size in zip(files, sizes, strict=True)]
        return Extracted(list(sources), np.concatenate([hashes for hashes, _ in found]), unreadable)


def _extract(intake: TableIntake, paths: tuple[UPath, UPath]) -> tuple[Array, list[list[int]]]:
    x = intake.read_frame(read_frame(paths[0]), "The dataset")
    write_array(paths[1], x)
    return hash_rows(x), np.argwhere(np.isinf(x))[:1].tolist()


def _typed(column: ColumnProfile, texts: pl.Series) -> pl.Series:
    if column.type != "number" or column.stray_text or texts.dtype.is_float():  # a derived table's are floats
        return texts
    values = pl.Series(texts.name, cells.numbers(texts), nan_to_null=True)
    return values.cast(pl.Int64) if column.whole else values
