"""Reading an upload into a dataset. It is a job so that it survives a restart, as any other does."""

from functools import partial
from pathlib import PurePosixPath
from typing import ClassVar

from pydantic import Field
from upath import UPath

from models.errors import InputError, listing
from models.inputs import archives, cubes, dicom, images
from models.inputs.description import ColumnType, Description
from models.inputs.dialect import TextOptions
from models.inputs.folders import files_under
from models.inputs.table_formats import SHEETS
from workers.context import Context
from workers.jobs.base import Job, Microns, Outcome, Pattern

PICTURES = images.SUFFIXES | cubes.SUFFIXES | {".hdr"}


class DatasetOptions(TextOptions):
    types: dict[str, ColumnType] = Field(
        default_factory=dict,
        description="Tables: a JSON object of column names and the types they must have.",
    )
    label: str | None = Field(None, description="Tables: a column to predict, for the findings that need one.")
    sheet: str | None = Field(None, description="Spreadsheets: the sheet to read, if several hold data.")
    group_pattern: Pattern | None = Field(
        None, description="Images: a regular expression that picks the patient out of a file name."
    )
    microns_per_pixel: Microns | None = Field(None, description="Images: the scale of those that carry none.")
    bands: cubes.BandAxis | None = Field(
        None, description="NumPy and HDF5 cubes: the axis of the bands, if not the last."
    )
    path: str | None = Field(
        None, max_length=4096, description="Instead of `file`: a file or folder under MICROTOME_IMPORT_ROOT."
    )


class ReadDataset(Job):
    kind: ClassVar[str] = "read-dataset"

    files: list[str]
    options: DatasetOptions

    def run(self, context: Context) -> Outcome:
        from workers.datasets.image_upload import store_images
        from workers.datasets.table_upload import store_table

        order, folder, options = context.order, context.attempt.dataset, self.options
        uploads = [(name, order.store.upload(order.job, number)) for number, name in enumerate(self.files)]
        if options.path:
            uploads = [(name, UPath(file)) for name, file in files_under(order.import_root, options.path)]
        if not (names := [name for name, _ in uploads]):
            raise InputError("The folder that `path` names is empty.")
        suffixes = [PurePosixPath(name).suffix.lower() for name in names]
        description: Description
        if PICTURES.intersection(suffixes) or any(_holds_pictures(*upload) for upload in uploads):
            description = store_images(uploads, options, folder, context.stage("reading images", 0, 1))
        elif len(uploads) > 1:
            raise InputError(f"A dataset is one table, and this upload has several: {listing(names)}.")
        elif options.group_pattern:
            raise InputError("For a table, `group_pattern` goes in the job's request, beside `group`.")
        else:
            description = context.call(partial(store_table, *uploads[0], options, folder))
        return Outcome(dataset=description.model_dump())


def _holds_pictures(name: str, path: UPath) -> bool:
    if name.lower().endswith(SHEETS):  # these are ZIP files too
        return False
    with path.open("rb") as file:
        return dicom.is_dicom(file.read(dicom.MAGIC_END)) or archives.is_archive(name, path)
