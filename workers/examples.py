"""A dataset's rows together with their classes and patients. Importing this module imports Polars."""

from dataclasses import dataclass

import numpy as np

from models.arrays import Array
from models.evaluation.fingerprints import Fingerprints, hash_names
from models.evaluation.patients import Patients, link
from models.shards import Shards
from workers.datasets.base import Extracted


@dataclass(frozen=True)
class Examples:
    rows: Extracted
    y: Array
    """Negative where a row has no label."""
    patients: Patients | None
    rows_identify: bool
    groups: Array

    @classmethod
    def of(cls, rows: Extracted, y: Array, patients: Patients | None, rows_identify: bool) -> "Examples":
        return cls(rows, y, patients, rows_identify, link(patients, rows.hashes if rows_identify else None, len(y)))

    @property
    def labelled(self) -> Array:
        return np.flatnonzero(self.y >= 0)

    @property
    def shards(self) -> Shards:
        return Shards.of(self.rows.sources, self.y, self.groups)

    def for_training(self) -> Shards:
        self.rows.refuse_unreadable()
        return self.shards.where(self.y >= 0)

    def fingerprints(self) -> Fingerprints:
        labelled = self.labelled
        names = self.patients.names.gather(labelled).unique().to_list() if self.patients else []
        return Fingerprints(self.rows.hashes[labelled if self.rows_identify else labelled[:0]], hash_names(names))

    def overlap(self, trained_on: Fingerprints) -> tuple[Array, Array]:
        """Which rows are copies of training rows, and which are a training patient's."""
        names = hash_names(self.patients.names) if self.patients else np.zeros(len(self.y), dtype=np.uint64)
        return np.isin(self.rows.hashes, trained_on.rows), np.isin(names, trained_on.patients)

    def warnings(self) -> list[str]:
        found, patients = [], self.patients
        if unlabelled := len(self.y) - len(self.labelled):
            found.append(f"Left out {unlabelled:,} row(s) with no label.")
        if patients and patients.repeats and patients.column:
            found.append(f"Rows are grouped by {patients.column!r} into {patients.count:,} patients.")
        if patients and (nameless := patients.names.null_count()):
            found.append(f"{nameless:,} row(s) name no patient, and each counts as a patient of its own.")
        if self.rows_identify and (copies := len(self.y) - len(np.unique(self.rows.hashes))):
            found.append(f"{copies:,} row(s) are copies of others, and are grouped with them.")
        return found
