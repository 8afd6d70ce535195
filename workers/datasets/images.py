"""A stored image set: each file as it came, under a number, and an index of names, labels and patients."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

import numpy as np
import polars as pl
from upath import UPath

from models.errors import InputError, listing
from models.evaluation.fingerprints import hash_bytes
from models.evaluation.patients import Patients
from models.files import write_array
from models.inputs import archives, image_labels, images
from models.inputs.cells import category, spellings
from models.inputs.description import Finding, ImagesDescription
from models.inputs.dialect import TextOptions
from models.pipeline import Intake
from models.shards import Map
from models.vision.intake import ImageIntake, ImageReader
from workers.datasets.base import Extracted, StoredDataset, read_frame, write_description, write_frame

INDEX = "index.parquet"
MOST_FILE_BYTES = 256 << 20
INSPECTED_TOGETHER = 128
EXTRACTED_TOGETHER = 24
FILES_PER_SHARD = 400


def store_images(
    uploads: Sequence[tuple[str, UPath]], options: TextOptions, pattern: str | None, folder: UPath, map: Map
) -> ImagesDescription:
    files, sheets, others = _unpack(uploads, folder)
    if not files:
        held = f" It holds {listing(others, 3)}." if others else ""
        raise InputError(f"The upload holds no PNG, JPEG, TIFF, BMP or WebP image.{held} Upload a table by itself.")
    columns, findings = image_labels.listed(files, sheets, options)
    names = pl.Series("file", [str(file) for file in files])
    patients = pl.Series(columns.get("patient") or image_labels.named_patients(files), dtype=pl.String)
    if pattern:
        patients = Patients.read(names, None, pattern).names
    labels = pl.Series(columns.get("label") or image_labels.folder_labels(files), dtype=pl.String)

    paths = [_image(folder, number) for number in range(len(files))]
    batches = [paths[start : start + INSPECTED_TOGETHER] for start in range(0, len(paths), INSPECTED_TOGETHER)]
    index = pl.concat(map(_inspect, batches)).with_columns(names, label=labels, patient=patients)
    index = index.with_row_index("number")
    broken = [f"{file}: {error}" for file, error in index.drop_nulls("error").select("file", "error").rows()]
    if len(broken) == len(index):
        raise InputError(f"No image could be read. {broken[0]}")
    findings += [Finding(kind="unreadable-image", message=f"Skipped {each}") for each in broken[:1000]]
    if others:
        findings.append(Finding(kind="not-images", message=f"Skipped, as no images: {listing(others)}."))
    index = index.filter(pl.col("error").is_null()).drop("error")
    write_frame(folder / INDEX, index)
    description = _describe(index, findings)
    write_description(folder, description)
    return description


def _image(folder: UPath, number: int) -> UPath:
    return folder / "images" / str(number)


def _unpack(
    uploads: Sequence[tuple[str, UPath]], folder: UPath
) -> tuple[list[PurePosixPath], dict[PurePosixPath, bytes], list[str]]:
    files: list[PurePosixPath] = []
    sheets, others = {}, []
    _image(folder, 0).parent.mkdir(parents=True, exist_ok=True)
    for name, upload in uploads:
        try:
            for member, stream in archives.members(name, upload):
                is_sheet = member.name.casefold() == "labels.csv"
                if not is_sheet and member.suffix.lower() not in images.SUFFIXES:
                    others.append(str(member))
                elif len(content := stream.read(MOST_FILE_BYTES + 1)) > MOST_FILE_BYTES:
                    raise InputError(f"{member} is over {MOST_FILE_BYTES >> 20} MiB, the limit for one file.")
                elif is_sheet:
                    sheets[member] = content
                else:
                    _image(folder, len(files)).write_bytes(content)
                    files.append(member)
        except archives.DAMAGE:
            raise InputError(f"{name} is damaged or cut short, or is packed in an unsupported way.") from None
    return files, sheets, others


def _inspect(paths: list[UPath]) -> pl.DataFrame:
    rows: list[tuple[int | None, int | None, int | None, str | None]] = []
    for path in paths:
        try:
            image = images.decode(path.read_bytes())
            rows.append((image.width, image.height, hash_bytes(image.tobytes()), None))
        except InputError as error:
            rows.append((None, None, None, str(error)))
    schema = {"width": pl.Int32, "height": pl.Int32, "pixels": pl.UInt64, "error": pl.String}
    return pl.DataFrame(rows, schema=schema, orient="row")


def _describe(index: pl.DataFrame, findings: list[Finding]) -> ImagesDescription:
    labels = index["label"].drop_nulls().to_list()
    names = spellings(Counter(labels))
    counts = Counter(map(category, labels))
    classes = {name: counts[key] for key, name in names.items()}
    if classes and (unlabelled := len(index) - sum(classes.values())):
        findings.append(Finding(kind="unlabelled", message=f"{unlabelled} of the images have no label."))
    patients = Patients.read(index["patient"], None, None)
    return ImagesDescription(
        rows=len(index),
        data_hash=hashlib.sha256(index.select("pixels", "label", "patient").write_csv().encode()).hexdigest(),
        findings=findings,
        classes=classes,
        groups=patients.count,
        without_patient=patients.names.null_count(),
        aspect=np.median((index["width"] / index["height"]).to_numpy()),
    )


@dataclass(frozen=True)
class StoredImages(StoredDataset):
    folder: UPath
    description: ImagesDescription

    @property
    def _index(self) -> pl.DataFrame:
        return read_frame(self.folder / INDEX)

    def frames(self) -> Iterator[pl.DataFrame]:
        yield self._index.select("file", "label", "patient", "width", "height")

    def index(self, also: str | None, but: Sequence[str] = ()) -> pl.DataFrame:
        return self._index.select("file", "patient")

    def labels(self, column: str | None) -> pl.Series:
        return self._index["label"]

    def patients(self, column: str | None, pattern: str | None, label: str | None) -> Patients | None:
        patients = Patients.read(self._index["file" if pattern else "patient"], "patient", pattern)
        return patients if patients.count else None

    def shuffled(self, seed: int) -> list[UPath]:
        """The distinct images."""
        numbers = self._index.unique("pixels", keep="first", maintain_order=True)["number"].to_numpy()
        return [_image(self.folder, number) for number in np.random.default_rng(seed).permutation(numbers)]

    def extract(self, intake: Intake, scratch: UPath, cache: UPath, map: Map) -> Extracted:
        assert isinstance(intake, ImageIntake)
        index = self._index
        batches = [batch["number"].to_list() for batch in index.iter_slices(EXTRACTED_TOGETHER)]
        files = list(map(partial(_extract, intake, cache, self.folder), batches))
        sources = [
            (tuple(files[shard]), sum(len(batch) for batch in batches[shard]))
            for shard in (slice(at, at + FILES_PER_SHARD) for at in range(0, len(files), FILES_PER_SHARD))
        ]
        return Extracted(sources, index["pixels"].to_numpy(), [])


_reader: dict[str, ImageReader] = {}


def _extract(intake: ImageIntake, cache: UPath, folder: UPath, numbers: list[int]) -> UPath:
    """Features are kept with the dataset, so that they go when it does."""
    if (reader := _reader.get(intake.key)) is None:
        _reader.clear()  # a compiled backbone is large: a worker keeps only its last
        reader = _reader[intake.key] = intake.start(cache)
    file = folder / "features" / reader.key / f"{numbers[0]}-{numbers[-1]}.npy"
    if not file.exists():
        write_array(file, np.stack([reader.features(_image(folder, number).read_bytes()) for number in numbers]))
    return file
