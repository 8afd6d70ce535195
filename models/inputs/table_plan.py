"""Which columns of a table a model will use, decided from the table's description alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from models.errors import InputError, listing
from models.inputs.cells import NOT_A_NUMBER, category, spellings
from models.inputs.description import ColumnProfile, TableDescription
from models.inputs.table_intake import Feature, TableIntake

FEW_COLUMNS = 4


@dataclass(frozen=True)
class TablePlan:
    intake: TableIntake
    rows_identify: bool
    """Whether equal features mean a copy. In a few coarse columns, strangers are equal by chance."""
    warnings: list[str]


def plan_table(table: TableDescription, set_aside: Sequence[str], missing: Mapping[str, list[str]]) -> TablePlan:
    """`set_aside` are the label, the patient column and the ignored ones."""
    left_out: dict[str, list[str]] = {}
    for column in table.columns:
        if column.name not in set_aside and (reason := _why_not(column, table.rows)):
            left_out.setdefault(reason, []).append(column.name)
    warnings = [f"Left out as {reason}: {listing(names)}." for reason, names in left_out.items()]
    if not (used := usable(table, set_aside)):
        raise InputError(" ".join(["No column of numbers or categories is left to learn from.", *warnings]))
    features = [as_feature(column, missing.get(column.name, [])) for column in used]
    for column, feature in zip(used, features, strict=True):
        if lines := [line for text, line in column.stray_text.items() if feature.read(text) == NOT_A_NUMBER]:
            raise stray_text(f"{table.file}, line {min(lines)}", column.name)
    return TablePlan(TableIntake(columns=features), identify_rows(used, table.rows), warnings)


def usable(table: TableDescription, set_aside: Sequence[str]) -> list[ColumnProfile]:
    return [each for each in table.columns if each.name not in set_aside and not _why_not(each, table.rows)]


def identify_rows(columns: Sequence[ColumnProfile], rows: int) -> bool:
    return len(columns) > FEW_COLUMNS or are_fine(columns, rows)


def are_fine(columns: Sequence[ColumnProfile], rows: int) -> bool:
    """Whether they take so many values that strangers will hardly be equal."""
    return math.prod(column.distinct for column in columns) > rows**2 / 10


def _why_not(column: ColumnProfile, rows: int) -> str | None:
    if column.missing == rows:
        return "empty"
    return {"id": "identifiers", "date": "dates", "text": "free text"}.get(column.type)


def as_feature(column: ColumnProfile, missing: list[str]) -> Feature:
    if column.type == "category":
        absent = set(map(category, missing))
        levels = [name for key, name in spellings(column.values or {}).items() if key not in absent]
        if not levels:
            raise InputError(f"`missing` lists every value of {column.name!r}. Use `ignore` instead.")
        return Feature(name=column.name, type="category", categories=levels, missing=missing)
    return Feature(name=column.name, type="number", missing=missing)


def stray_text(place: str, column: str) -> InputError:
    return InputError(
        f"{place}, column {column!r}: there is text where a finite number belongs. Mend the cell, "
        "list that text under `missing`, or `ignore` the column."
    )
