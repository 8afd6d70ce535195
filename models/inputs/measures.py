"""What is known of common clinical measures, by the names that their columns usually have."""

import re
import tomllib
from functools import cache
from importlib.resources import files

from pydantic import BaseModel, Field

from models.arrays import Array
from models.inputs.description import words

AGREEING = 0.95


class Measure(BaseModel):
    names: re.Pattern[str]
    possible: list[tuple[float, float]] = Field(default_factory=list)


@cache
def measures() -> dict[str, Measure]:
    listed = tomllib.loads(files(__package__).joinpath("measures.toml").read_text())
    return {name: Measure.model_validate(facts) for name, facts in listed.items()}


def measure_named(column: str) -> Measure | None:
    """A unit in brackets after the name does not count."""
    name = words(re.split(r"[(\[]", column)[0])
    return next((measure for measure in measures().values() if measure.names.fullmatch(name)), None)


def known_range(column: str, values: Array) -> tuple[float, float] | None:
    """One that nearly all the values are in: else the column is something else, or is in another unit."""
    ranges = measure.possible if (measure := measure_named(column)) else []
    shares = [((values >= low) & (values <= high)).mean() for low, high in ranges]
    return ranges[shares.index(max(shares))] if max(shares, default=0) >= AGREEING else None
