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
    used, features = [], []
    for column in table.columns:
        if column.name in set_aside:
            continue
        if reason := _why_not(column, table.rows):
            left_out.setdefault(reason, []).append(column.name)
        else:
            used.append(column)
            features.append(_feature(column, missing.get(column.name, []), table.file))
    warnings = [f"Left out as {reason}: {listing(names)}." for reason, names in left_out.items()]
    if not features:
        raise InputError(" ".join(["No column of numbers or categories is left to learn from.", *warnings]))
    fine = len(used) > FEW_COLUMNS or math.prod(column.distinct for column in used) > table.rows**2 / 10
    return TablePlan(TableIntake(columns=features), fine, warnings)


def _why_not(column: ColumnProfile, rows: int) -> str | None:
    if column.missing == rows:
        return "empty"
    return {"id": "identifiers", "date": "dates", "text": "free text"}.get(column.type)


def _feature(column: ColumnProfile, missing: list[str], file: str) -> Feature:
    if column.type == "category":
        absent = set(map(category, missing))
        levels = [name for key, name in spellings(column.values or {}).items() if key not in absent]
        if not levels:
            raise InputError(f"`missing` lists every value of {column.name!r}. Use `ignore` instead.")
        return Feature(name=column.name, type="category", categories=levels, missing=missing)
    feature = Feature(name=column.name, type="number", missing=missing)
    if lines := [line for text, line in column.stray_text.items() if feature.read(text) == NOT_A_NUMBER]:
        raise stray_text(f"{file}, line {min(lines)}", column.name)
    return feature


def stray_text(place: str, column: str) -> InputError:
    return InputError(
        f"{place}, column {column!r}: there is text where a finite number belongs. Mend the cell, "
        "list that text under `missing`, or `ignore` the column."
    )
