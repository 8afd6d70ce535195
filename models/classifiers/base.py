"""The interface of a classifier: a `Method` holds the options, and fitting it gives a `Classifier`."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from models.arrays import Array
from models.parts import Part
from models.shards import Map, Shards


class Classifier(Part):
    contains_training_rows: ClassVar[bool] = False

    @abstractmethod
    def scores(self, x: Array) -> Array:
        """One column per class, higher for a likelier one. The pipeline calibrates them."""


class Choice(BaseModel):
    """What a request's `classifier` asks for."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    takes: ClassVar[Literal["table", "images"]] = "table"

    @abstractmethod
    def candidates(self, columns: int) -> Sequence["Method"]:
        """The fully specified methods that the inner split chooses among, the simplest first."""

    def comparisons(self) -> dict[str, "Method"]:
        """Other methods that the report scores on the same folds, by name."""
        return {}

    def described(self, winner: "Method") -> dict[str, object]:
        """What a result says was trained."""
        return winner.model_dump()


class Method(Choice):
    most_rows: ClassVar[int | None] = None
    """A method that cannot stream is given a seeded sample of this many rows."""

    @abstractmethod
    def fit(self, shards: Shards, classes: int, seed: int, map: Map) -> Classifier:
        """Classes are numbered from 0, and some may have no row in `shards`."""
