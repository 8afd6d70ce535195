"""A dataset's rows together with their classes and patients. Importing this module imports Polars."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from upath import UPath

from models.arrays import Array
from models.evaluation.fingerprints import Fingerprints, hash_rows
from models.evaluation.links import firsts, is_later, link
from models.evaluation.patients import Patients
from models.files import Blob
from models.shards import Flaw, Map, Shard, Shards, Source
from models.steps.keep import Keep
from workers.context import Context
from workers.datasets.base import Extracted, StoredDataset


@dataclass(frozen=True)
class Examples:
    rows: Extracted
    y: Array
    """Negative where a row has no label."""
    originals: Array | None
    """For each row, the first that it is a copy of. None where rows are so coarse that strangers' are equal."""
    patients: Patients | None
    names: Sequence[Source]
    """The patients' hashes."""
    groups: Array
    notes: list[str]

    @classmethod
    def of(
        cls,
        data: StoredDataset,
        rows: Extracted,
        y: Array,
        patients: Patients | None,
        rows_identify: bool,
        context: Context,
    ) -> "Examples":
        originals, names, notes = firsts(rows.hashes) if rows_identify else None, [], []
        groups = np.arange(len(y), dtype=np.int32) if originals is None else originals
        if unlabelled := np.count_nonzero(y < 0):
            notes.append(f"Left out {unlabelled:,} row(s) with no label.")
        if patients:
            names = list(data.patient_hashes(patients, context))
            nameless, own = sum(np.count_nonzero(each.read() == 0) for each in names), firsts(names)
            if (repeats := np.count_nonzero(is_later(own))) and patients.column:
                notes.append(f"Rows are grouped by {patients.column!r} into {len(y) - repeats - nameless:,} patients.")
            if nameless:
                notes.append(f"{nameless:,} row(s) name no patient, and each counts as a patient of its own.")
            groups = link(own, groups)
        if originals is not None and (copies := np.count_nonzero(is_later(originals))):
            notes.append(f"{copies:,} row(s) are copies of others, and are grouped with them.")
        return cls(rows, y, originals, patients, names, groups, notes)

    def shards(self, flaws: Array | None = None) -> Shards:
        """A later copy of a row is flawed if it has that row's label too."""
        flaws = np.zeros(len(self.y), dtype=np.int8) if flaws is None else flaws
        if self.originals is not None:
            later = np.flatnonzero(is_later(self.originals))
            flaws[later[self.y[later] == self.y[self.originals[later]]]] = Flaw.COPY
        return Shards.of(self.rows.sources, self.y, self.groups, flaws)

    def fingerprints(self, folder: UPath, also: Keep | None, map: Map) -> list[Blob]:
        """`also` picks the fewer columns by which a row is to be known too."""
        hashes, shards = self.rows.hashes, Shards.of(self.rows.sources, self.y, self.groups)
        labelled = np.split(self.y >= 0, np.cumsum([len(each) for each in hashes])[:-1])
        narrow = shards.through(also).parts if also else [None] * len(hashes)
        names: Sequence[Source | None] = self.names or [None] * len(hashes)
        parts = zip(hashes, names, narrow, labelled, strict=True)
        return list(map(partial(_fingerprints, folder, self.originals is not None), parts))

    def overlap(self, trained_on: Fingerprints) -> Array:
        """The rows that are copies of training rows, or are a training patient's."""
        found = np.isin(np.concatenate([each.read() for each in self.rows.hashes]), trained_on.rows)
        if self.names:
            found |= np.isin(np.concatenate([each.read() for each in self.names]), trained_on.patients)
        return found


def _fingerprints(folder: UPath, rows_identify: bool, part: tuple[Source, Source | None, Shard | None, Array]) -> Blob:
    hashes, names, narrow, labelled = part
    rows = np.concatenate(
        [hashes.read()[labelled & rows_identify], *([hash_rows(narrow.x[labelled])] if narrow else [])]
    )
    return Blob.write(folder, Fingerprints(rows, names.read()[labelled] if names else rows[:0]).to_bytes())
