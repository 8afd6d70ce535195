"""What job kinds share. The gateway imports them for their requests, so they import heavy things in `run`."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr
from pydantic_core import SchemaError, SchemaValidator, core_schema

from models.errors import InputError
from models.fronts import table_front
from models.inputs.cells import fold
from models.inputs.description import Description, Lineage, TableDescription
from models.inputs.labels import Labelling
from models.reduction.options import Reduction
from models.reduction.plan import settled
from workers.context import Context

if TYPE_CHECKING:
    from models.evaluation.patients import Patients
    from workers.datasets.base import StoredDataset

NO_GROUP = "none"
TABLE_OPTIONS = {"label", "label_map", "positive", "group", "group_pattern", "ignore", "missing"}


def _is_linear_regex(pattern: str) -> str:
    try:
        SchemaValidator(core_schema.str_schema(pattern=pattern))  # Rust's engine, which Polars will run it on
    except SchemaError:
        raise ValueError("is not a regular expression without look-around or back-references") from None
    return pattern


Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
Microns = Annotated[float, Field(ge=0.01, le=20)]
Pattern = Annotated[str, Field(min_length=1, max_length=500), AfterValidator(_is_linear_regex)]
Cell = Annotated[
    str,
    BeforeValidator(lambda cell: str(cell) if isinstance(cell, int | float) else cell, str | float | bool),
]


@dataclass(frozen=True)
class NewVersion:
    model: str
    page: dict[str, Any]
    promote: bool


@dataclass(frozen=True)
class Outcome:
    """What the gateway publishes, in one transaction."""

    result: dict[str, Any] = field(default_factory=dict)
    artifacts: list[str] = field(default_factory=list)
    version: NewVersion | None = None
    dataset: dict[str, Any] | None = None


class Job(BaseModel):
    """A job's request, and how to run it."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    kind: ClassVar[str]

    @abstractmethod
    def run(self, context: Context) -> Outcome: ...

    def from_root(self, lineage: Lineage | None) -> Self:
        """The request on a derived dataset's root that this one stands for."""
        return self


@dataclass(frozen=True)
class Columns:
    """The columns that a request names, in the dataset's own spelling."""

    label: str | None = None
    group: str | None = None
    ignore: list[str] = field(default_factory=list)
    missing: dict[str, list[str]] = field(default_factory=dict)

    @property
    def set_aside(self) -> list[str]:
        return [name for name in (self.label, self.group, *self.ignore) if name]

    @property
    def missing_labels(self) -> list[str]:
        return self.missing.get(self.label or "", [])


class DatasetJob(Job):
    Result: ClassVar[type[BaseModel]]

    dataset: str = Field(max_length=64, description="The dataset's id.")
    seed: int = Field(0, ge=0, lt=2**32, description="The same seed gives the same result.")
    positive: Cell | None = Field(
        None, description="The class that means disease. By default a word such as yes, else the rarer class."
    )
    label_map: dict[str, Cell] = Field(default_factory=dict, description="Labels to rename or merge.")
    label: str | None = Field(None, description="Tables: the column to predict.")
    group: str | None = Field(
        None,
        description="Tables: the patient column, found unless given. `none`: each row is its own patient.",
    )
    group_pattern: Pattern | None = Field(
        None, description="A regular expression that picks the patient out of `group`, or out of a file name."
    )
    ignore: list[str] = Field(default_factory=list, description="Tables: columns to leave out.")
    missing: dict[str, list[Cell]] = Field(
        default_factory=dict, description="Tables: per column, the values that mean missing."
    )

    _earlier: list[Reduction] = PrivateAttr(default_factory=list)

    def from_root(self, lineage: Lineage | None) -> Self:
        if lineage is None:
            return self
        earlier, own = lineage.request, self.model_dump(include=TABLE_OPTIONS, exclude_defaults=True)
        both = {"ignore": earlier.get("ignore", []) + self.ignore, "missing": earlier.get("missing", {}) | self.missing}
        if earlier.get("label") and self.label and fold(self.label) != fold(earlier["label"]):
            raise InputError(
                f"The dataset was reduced with {earlier['label']!r} as its label. Use its root for another."
            )
        request = self.model_copy(update=earlier | own | both)
        request._earlier = lineage.reductions
        return request

    def own_reductions(self) -> list[Reduction]:
        return []

    def reductions(self, dataset: Description) -> list[Reduction]:
        """Those that made the dataset, and then this request's, once they are shown to be possible."""
        if not (asked := [*self._earlier, *self.own_reductions()]):
            return []
        columns = self.columns(dataset)
        labelling = Labelling(self.label_map, columns.missing_labels)
        if dataset.kind == "images":
            return settled(asked, dataset, 0, len(labelling.names(dataset.classes)))
        width, classes = table_front(dataset, columns.set_aside, columns.missing).intake.width, 0
        if columns.label:
            [label] = dataset.find([columns.label])
            classes = label.distinct if label.values is None else len(labelling.names(label.values))
        return settled(asked, dataset, width, classes)

    @property
    def model_used(self) -> str | None:
        """The reference that the gateway pins to a version when the job is submitted."""
        return None

    @property
    def needs_admin(self) -> bool:
        return False

    @abstractmethod
    def check(self, dataset: Description, model: dict[str, Any] | None) -> None:
        """Refuse at once whatever the dataset's description and the model's page already rule out."""

    def columns(self, dataset: Description) -> Columns:
        if not isinstance(dataset, TableDescription):
            if self.ignore or self.missing or self.label not in (None, "label"):
                raise InputError("`label`, `ignore` and `missing` name columns, and this dataset holds images.")
            if self.group not in (None, NO_GROUP, "patient"):
                raise InputError("For images, `group` can only be `none`. Use `group_pattern` on the file names.")
            return Columns()

        def spelled(*names: str) -> list[str]:
            return [column.name for column in dataset.find(list(names))]

        label = None if self.label is None else spelled(self.label)[0]
        group = None if self.group is None or self.group == NO_GROUP else spelled(self.group)[0]
        if self.group_pattern and not group:
            raise InputError("`group_pattern` needs `group`, the column that it is matched against.")
        if group and group == label:
            raise InputError("`group` and `label` name the same column.")
        missing = dict(zip(spelled(*self.missing), self.missing.values(), strict=True))
        return Columns(label, group, spelled(*self.ignore), missing)

    def patients(self, data: "StoredDataset", columns: Columns) -> "Patients | None":
        return None if self.group == NO_GROUP else data.patients(columns.group, self.group_pattern, columns.label)
