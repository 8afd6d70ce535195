"""A quick way through a large JSON body whose records all have the model's columns, in its own spelling."""

import struct
from contextlib import suppress
from functools import partial
from itertools import chain, starmap
from typing import Any

import msgspec
import numpy as np

from models.arrays import Array
from models.inputs.table_intake import TableIntake


class RegularRecords:
    """It makes no dictionary for a record. Whatever it turns down is left to `RecordReader`, which says why."""

    def __init__(self, intake: TableIntake) -> None:
        self._columns = {f"c{place}": column for place, column in enumerate(intake.columns)}
        fields: list[Any] = [(key, Any if column.is_worded else float | None) for key, column in self._columns.items()]
        self._decoder = None
        with suppress(ValueError):  # a name with a quote in it
            record = msgspec.defstruct(
                "Record", fields, rename=dict(zip(self._columns, intake.names, strict=True)), gc=False
            )
            body = msgspec.defstruct("Body", [("records", list[record])], forbid_unknown_fields=True)  # type: ignore[valid-type]
            self._decoder = msgspec.json.Decoder(body)

    def read(self, body: bytes) -> Array | None:
        try:
            records = self._decoder.decode(body).records if self._decoder else None  # type: ignore[attr-defined]
        except (ValueError, RecursionError, msgspec.DecodeError):
            return None
        if not records:
            return None
        for key, column in self._columns.items():
            for record in records if column.is_worded else ():
                setattr(record, key, column.read(getattr(record, key)))
        rows = partial(map, msgspec.structs.astuple, records)
        try:
            cells = np.frombuffer(b"".join(starmap(struct.Struct(f"{len(self._columns)}d").pack, rows())))
        except struct.error:  # a null, which only NumPy, at half the speed, takes for NaN
            cells = np.fromiter(chain.from_iterable(rows()), np.float64)
        return cells.reshape(len(records), -1)
