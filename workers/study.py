"""What the jobs that learn from a dataset first make of it. Importing this module imports Polars."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from models.arrays import Array
from models.cleaning.options import Cleaning
from models.cleaning.pictures import flaws
from models.errors import InputError, listing
from models.evaluation.leaks import Leaks, blocks, rare_classes
from models.evaluation.links import link
from models.evaluation.patients import Patients
from models.fronts import Front, table_front
from models.inputs.description import Finding, Preparation
from models.inputs.labels import MOST_CLASSES, Labelling
from models.shards import Shards
from workers.context import Context
from workers.datasets import StoredImages, StoredTable
from workers.datasets.base import Extracted
from workers.examples import Examples
from workers.jobs.base import NO_GROUP, Columns, DatasetJob

PICTURES_TOGETHER = 32


@dataclass(frozen=True)
class Study:
    job: DatasetJob
    data: StoredTable | StoredImages
    columns: Columns
    """With the patient column that was found, and without the label's recodings."""
    patients: Patients | None
    classes: list[str]
    y: Array
    positive: int | None = None
    leaks: Leaks = field(default_factory=lambda: Leaks([], [], False))
    findings: list[Finding] = field(default_factory=list)

    @classmethod
    def loose(cls, job: DatasetJob, data: StoredTable | StoredImages, columns: Columns) -> Self:
        """The label may be absent, or be a measurement. Then there are no classes."""
        labelling, classes = Labelling(job.label_map, columns.missing_labels), []
        if (columns.label or data.description.kind == "images") and len(
            counts := data.label_counts(columns.label)
        ) <= MOST_CLASSES:
            classes = labelling.names(counts)
        y = data.encode(columns.label, labelling, classes) if classes else np.full(data.description.rows, -1, np.int16)
        return cls(job, data, *_with_patients(job, data, columns), classes, y)

    @classmethod
    def supervised(cls, job: DatasetJob, data: StoredTable | StoredImages, columns: Columns) -> Self:
        labelling, counts = Labelling(job.label_map, columns.missing_labels), data.label_counts(columns.label)
        (classes, positive), findings = labelling.classes(counts, job.positive), rare_classes(labelling.sizes(counts))
        y = data.encode(columns.label, labelling, classes)
        study = cls(job, data, *_with_patients(job, data, columns), classes, y, positive, findings=findings)
        if not isinstance(data, StoredTable):
            return study
        frame, intake = data.glance(), study.table_front().intake
        assert intake.kind == "table" and columns.label
        x, seen = intake.read_frame(frame, "The dataset"), labelling.encode(frame[columns.label].cast(str), classes)
        leaks = Leaks.find(x[seen >= 0], seen[seen >= 0], intake.columns)
        if job.group == NO_GROUP or (study.patients and study.patients.repeats):
            leaks = dataclasses.replace(leaks, is_recording=False)
        if len(leaks.recodings) == len(intake.columns):
            raise InputError(f"Every usable column is a recoding of the label: {listing(leaks.recodings)}.")
        columns = dataclasses.replace(study.columns, ignore=[*columns.ignore, *leaks.recodings])
        return dataclasses.replace(study, columns=columns, leaks=leaks, findings=[*findings, *leaks.findings()])

    def table_front(self) -> Front:
        assert self.data.description.kind == "table"
        return table_front(self.data.description, self.columns.set_aside, self.columns.missing)

    def examples(self, rows: Extracted, front: Front, context: Context, folds: int = 0) -> Examples:
        rows.refuse_unreadable()
        examples = Examples.of(self.data, rows, self.y, self.patients, front.rows_identify, context)
        if not self.leaks.is_recording:
            return examples
        return dataclasses.replace(examples, groups=link(blocks(self.y, folds), examples.groups))

    def shards(self, examples: Examples, steps: Sequence[Preparation], context: Context) -> Shards:
        """Of every row. Pictures are only looked over if they are to be cleaned."""
        if isinstance(self.data, StoredTable) or not any(isinstance(each, Cleaning) for each in steps):
            return examples.shards()
        pictures = self.data.pictures()
        lots = [pictures[start : start + PICTURES_TOGETHER] for start in range(0, len(pictures), PICTURES_TOGETHER)]
        return examples.shards(np.concatenate(list(context.map(flaws, lots))))


def _with_patients(
    job: DatasetJob, data: StoredTable | StoredImages, columns: Columns
) -> tuple[Columns, Patients | None]:
    patients = job.patients(data, columns)
    return dataclasses.replace(columns, group=patients.column if patients else None), patients
