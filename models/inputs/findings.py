"""What a careful statistician would notice in a table, apart from its label."""

from collections.abc import Iterator, Sequence

import numpy as np

from models.arrays import Array
from models.cleaning.impossible import FEW_DISTINCT, find_limits, zero_stands_apart
from models.evaluation.fingerprints import hash_rows
from models.inputs.cells import spellings
from models.inputs.description import ColumnProfile, Finding
from models.inputs.table_intake import Feature

MOSTLY = 0.5


def about(column: str, kind: str, what: str) -> Finding:
    return Finding(kind=kind, column=column, message=f"Column {column!r} {what}.")


def of_columns(columns: Sequence[ColumnProfile], rows: int) -> Iterator[Finding]:
    for column in columns:
        if column.stray_text:
            line = min(column.stray_text.values())
            yield about(column.name, "stray-text", f"holds numbers, but has text on line {line}")
        elif column.type == "id":
            yield about(column.name, "identifier", "is an identifier, so it is no feature")
        elif column.missing == rows:
            yield about(column.name, "empty", "is empty")
        elif column.missing > MOSTLY * rows:
            yield about(column.name, "mostly-missing", f"is missing in {column.missing / rows:.0%} of the rows")
        elif column.values and len(spellings(column.values)) == 1 and rows > 1:
            yield about(column.name, "constant", "is constant: it has one value only")


def of_values(x: Array, columns: Sequence[Feature], rows: int, rows_identify: bool) -> Iterator[Finding]:
    """`x` is the table's `rows`, or a sample of them."""
    among = "" if len(x) == rows else f" in a sample of {len(x):,} rows"
    if rows_identify and (copies := len(x) - len(np.unique(hash_rows(x)))):
        message = f"{copies:,} row(s){among} are duplicates of earlier ones, identifiers aside."
        yield Finding(
            kind="duplicates", message=f"{message} Validation keeps copies together, and `clean` removes them."
        )
    beyond = find_limits(x, columns).beyond(x)
    apart = (beyond & (x == 0)).any(axis=0) | list(map(zero_stands_apart, x.T))
    # Zeros in the very rows where another column's are the end of its scale are real, and go with those.
    real = {(values == 0).tobytes() for values in x.T[~apart] if len(np.unique(values)) > FEW_DISTINCT}
    for column, values, is_beyond, is_apart in zip(columns, x.T, beyond.T, apart, strict=True):
        zeros = values == 0
        if column.type == "number" and is_apart and zeros.tobytes() not in real:
            what = f"has {zeros.sum():,} zero(s){among}, far below its other values, which probably mean missing"
            yield about(column.name, "zeros-as-missing", f"{what}. If so, list 0 under `missing`")
        if len(odd := values[is_beyond & ~zeros]):
            span = f"{odd.min():g}" if odd.min() == odd.max() else f"from {odd.min():g} to {odd.max():g}"
            what = f"has {len(odd):,} impossible value(s){among}: {span}. `clean` makes them missing"
            yield about(column.name, "impossible-values", what)
