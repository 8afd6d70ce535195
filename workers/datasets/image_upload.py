"""From an upload to a stored image set."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np
import polars as pl
from upath import UPath

from models.errors import InputError, listing
from models.evaluation.fingerprints import hash_bytes
from models.evaluation.patients import Patients
from models.inputs import archives, dicom, image_labels, images
from models.inputs.cells import category, spellings
from models.inputs.copies import first_copies, thumbprint
from models.inputs.description import Finding, ImagesDescription
from models.inputs.dialect import TextOptions
from models.inputs.slides import is_slide, open_slide
from models.shards import Map
from models.vision.appearance import is_blank, look
from workers.datasets.base import write_description, write_frame
from workers.datasets.images import INDEX

MOST_FILE_BYTES = 256 << 20
INSPECTED_TOGETHER = 64
MOST_FINDINGS = 1000
_INSPECTED = {
    "width": pl.Int64,
    "height": pl.Int64,
    "microns_per_pixel": pl.Float64,
    "is_slide": pl.Boolean,
    "pixels": pl.UInt64,
    "thumbprint": pl.Binary,
    "error": pl.String,
}


def store_images(
    uploads: Sequence[tuple[str, UPath]],
    options: TextOptions,
    pattern: str | None,
    microns_per_pixel: float | None,
    folder: UPath,
    map: Map,
) -> ImagesDescription:
    found = _Unpacked(folder)
    for name, upload in uploads:
        found.add_upload(name, upload)
    if not found.files:
        held = f" It holds {listing(found.others, 3)}." if found.others else ""
        raise InputError(f"The upload holds no image or slide in a known format.{held} Upload a table by itself.")
    index, findings = _named(found, options, pattern)
    paths = [folder / stored for stored in found.stored]
    together = max(1, min(INSPECTED_TOGETHER, len(paths) // 8))
    batches = [paths[start : start + together] for start in range(0, len(paths), together)]
    index = index.hstack(pl.concat(map(_inspect, batches)))
    broken = [f"{file}: {error}" for file, error in index.drop_nulls("error").select("file", "error").rows()]
    if len(broken) == len(index):
        raise InputError(f"No image could be read. {broken[0]}")
    findings += [Finding(kind="unreadable-image", message=f"Skipped {each}") for each in broken[:MOST_FINDINGS]]
    if found.others:
        findings.append(Finding(kind="not-images", message=f"Skipped, as no images: {listing(found.others)}."))
    index = _with_copies_joined(index.filter(pl.col("error").is_null())).drop("error", "thumbprint")
    if microns_per_pixel:
        index = index.with_columns(pl.col("microns_per_pixel").fill_null(microns_per_pixel))
    write_frame(folder / INDEX, index)
    description = _describe(index, findings + _copy_findings(index))
    write_description(folder, description)
    return description


class _Unpacked:
    """The pictures are stored under numbers. The levels of a DICOM slide share a folder, and are one picture."""

    def __init__(self, folder: UPath) -> None:
        self._folder, self._count = folder, 0
        self._series: dict[str, str] = {}
        self.files: list[PurePosixPath] = []
        self.stored: list[str] = []
        self.patients: list[str | None] = []
        self.sheets: dict[PurePosixPath, bytes] = {}
        self.others: list[str] = []
        (folder / "images").mkdir(parents=True, exist_ok=True)

    def add_upload(self, name: str, upload: UPath) -> None:
        try:
            for member, stream in archives.members(name, upload):
                start = stream.read(dicom.MAGIC_END)
                if member.name.casefold() == "labels.csv":
                    self.sheets[member] = start + stream.read(MOST_FILE_BYTES)
                    if stream.read(1):
                        raise InputError(f"{member} is over {MOST_FILE_BYTES >> 20} MiB, the limit.")
                elif member.suffix.lower() in images.SUFFIXES or dicom.is_dicom(start):
                    self._add_picture(member, start, stream)
                else:
                    self.others.append(str(member))
        except archives.DAMAGE:
            raise InputError(f"{name} is damaged or cut short, or is packed in an unsupported way.") from None

    def _add_picture(self, member: PurePosixPath, start: bytes, stream: IO[bytes]) -> None:
        stored, header = f"images/{self._count}", None
        self._count += 1
        with (path := self._folder / stored).open("wb") as file:
            file.write(start)
            shutil.copyfileobj(stream, file, 1 << 20)
        if dicom.is_dicom(start):
            with path.open("rb") as file, suppress(InputError):  # it will be listed as unreadable
                header = dicom.read_header(file)
        if header and header.slide:
            is_new = header.slide not in self._series
            stored = f"{self._series.setdefault(header.slide, f'{stored}-levels')}/{path.name}.dcm"
            (self._folder / stored).parent.mkdir(exist_ok=True)
            path.fs.mv(path.path, (self._folder / stored).path)
            if not is_new:
                return
        self.files.append(member)
        self.stored.append(stored)
        self.patients.append(header.patient if header else None)


def _named(found: _Unpacked, options: TextOptions, pattern: str | None) -> tuple[pl.DataFrame, list[Finding]]:
    columns, findings = image_labels.listed(found.files, found.sheets, options)
    names = pl.Series([str(file) for file in found.files])
    known = [
        tagged or named for tagged, named in zip(found.patients, image_labels.named_patients(found.files), strict=True)
    ]
    index = {
        "file": names,
        "stored": found.stored,
        "label": columns.get("label") or image_labels.folder_labels(found.files),
        "patient": Patients.read(names, None, pattern).names if pattern else columns.get("patient") or known,
    }
    return pl.DataFrame(index, schema=dict.fromkeys(index, pl.String)), findings


def _inspect(paths: list[UPath]) -> pl.DataFrame:
    rows = []
    for path in paths:
        try:
            rows.append(_inspect_slide(path) or _inspect_image(path))
        except InputError as error:
            rows.append({"error": str(error)})
    return pl.DataFrame(rows, schema=_INSPECTED)


def _inspect_slide(path: UPath) -> dict[str, Any] | None:
    if not is_slide(path):
        return None
    with open_slide(path) as slide:
        if slide.is_generic and slide.levels == 1 and slide.width * slide.height <= images.MOST_PIXELS:
            return None  # an ordinary TIFF that happens to be tiled
        size = {"width": slide.width, "height": slide.height, "microns_per_pixel": slide.microns_per_pixel}
        return size | {"is_slide": True, "pixels": hash_bytes(slide.overview(512).tobytes())}


def _inspect_image(path: UPath) -> dict[str, Any]:
    if path.stat().st_size > MOST_FILE_BYTES:
        raise InputError(f"It is over {MOST_FILE_BYTES >> 20} MiB, and is not a tiled slide.")
    image = images.decode(path.read_bytes())
    pixels, size = np.asarray(image), {"width": image.width, "height": image.height, "is_slide": False}
    if is_blank(look(pixels)):  # equal blank tiles are no copies, and must not tie their patients together
        return size | {"pixels": hash_bytes(path.path.encode())}
    return size | {"pixels": hash_bytes(pixels.tobytes()), "thumbprint": thumbprint(image)}


def _with_copies_joined(index: pl.DataFrame) -> pl.DataFrame:
    """Copies get one hash."""
    rows, hashes = index["thumbprint"].is_not_null().arg_true().to_numpy(), index["pixels"].to_numpy(writable=True)
    if len(rows):
        hashes[rows] = hashes[rows[first_copies(index["thumbprint"].drop_nulls().to_list())]]
    return index.with_columns(pixels=hashes)


def _copy_findings(index: pl.DataFrame) -> list[Finding]:
    copies = index.filter(pl.col("pixels").is_duplicated()).group_by("pixels", maintain_order=True)
    found = []
    for _, files, labels, patients in (
        copies.agg("file", pl.col("label", "patient").n_unique()).head(MOST_FINDINGS).rows()
    ):
        differing = " and ".join(name for name, count in (("labels", labels), ("patients", patients)) if count > 1)
        message = f"{listing(files)} are copies of one picture{differing and ', under different '}{differing}."
        found.append(Finding(kind="copies", message=f"{message} They are kept in one fold."))
    return found


def _describe(index: pl.DataFrame, findings: list[Finding]) -> ImagesDescription:
    labels = index["label"].drop_nulls().to_list()
    counts = Counter(map(category, labels))
    classes = {name: counts[key] for key, name in spellings(Counter(labels)).items()}
    if classes and (unlabelled := len(index) - sum(classes.values())):
        findings.append(Finding(kind="unlabelled", message=f"{unlabelled} of the images have no label."))
    patients, scales = Patients.read(index["patient"], None, None), index["microns_per_pixel"]
    return ImagesDescription(
        rows=len(index),
        data_hash=hashlib.sha256(index.select("pixels", "label", "patient").write_csv().encode()).hexdigest(),
        findings=findings,
        classes=classes,
        groups=patients.count,
        without_patient=patients.names.null_count(),
        width=np.median(index["width"].to_numpy()),
        height=np.median(index["height"].to_numpy()),
        microns_per_pixel=None if scales.null_count() else np.median(scales.to_numpy()),
        slides=index["is_slide"].sum(),
        slides_without_scale=(index["is_slide"] & scales.is_null()).sum(),
    )
