"""Finding each row's patient."""

from dataclasses import dataclass

import polars as pl

from models.errors import InputError
from models.inputs.cells import MISSING
from models.inputs.description import names_a_patient

FEWEST_GROUPS = 5
NUMBERED, STEM = r".[-_. ]\d+$", r"^(.+?)(?:[-_. ]\d+)?$"


@dataclass(frozen=True)
class Patients:
    names: pl.Series
    """Of the first rows, or of all. Null where a row has none."""
    column: str | None
    pattern: str | None = None

    @classmethod
    def read(cls, values: pl.Series, column: str | None, pattern: str | None, start: int = 0) -> "Patients":
        """`pattern` picks the patient out of each value: its first group, or else all that it matches."""
        if pattern:
            matched = values.str.extract_groups(f"({pattern})").struct.unnest().get_columns()[:2][-1]
            if len(missed := (matched.is_null() & values.is_not_null()).arg_true()):
                raise InputError(
                    f"`group_pattern` finds no patient in {len(missed)} of the names, first in row {start + missed[0]}."
                )
            values = matched
        names = values.str.strip_chars().str.to_lowercase().str.replace(r"^0*(\d+)(\.0+)?$", "$1")
        return cls(names.set(names.is_in(MISSING).fill_null(True), None), column, pattern)

    @property
    def count(self) -> int:
        return self.names.drop_nulls().n_unique()

    @property
    def repeats(self) -> bool:
        return self.count < self.names.count()


def find_patients(identifiers: pl.DataFrame) -> Patients | None:
    """A column named for the patient; else an identifier that repeats; else one whose stem does."""
    whole = [Patients.read(values, values.name, None) for values in identifiers]
    named = [patients for patients in whole if patients.column and names_a_patient(patients.column)]
    stems = [
        Patients.read(values, values.name, STEM)
        for values in identifiers
        if values.str.contains(NUMBERED).all() and (not named or names_a_patient(values.name))
    ]
    repeating = [patients for patients in named if patients.repeats]
    # Of several, the one with the most values: the others are sites, wards or doctors.
    for candidates in (stems,) if named else (whole, stems):
        plausible = [each for each in candidates if each.repeats and each.count >= FEWEST_GROUPS]
        repeating += sorted(plausible, key=lambda each: -each.count)
    return next(iter(repeating + named), None)
