import dataclasses
import operator
import time
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from models import checkpoint
from models.fronts import pixel_front, table_front
from models.inputs.description import Description, Lineage
from models.inputs.labels import MOST_CLASSES, Labelling, counted
from models.reduction.options import Reduction, Solver
from models.reduction.reducer import Reducer
from models.shards import Shards
from workers.context import Context
from workers.jobs.base import TABLE_OPTIONS, DatasetJob, Name, NewVersion, Outcome
from workers.store import Attempt

if TYPE_CHECKING:
    import polars as pl

    from workers.datasets import StoredImages, StoredTable
    from workers.reducing import Reducing

MOST_CORRELATED = 100


class ReduceResult(BaseModel):
    dataset: str = Field(description="The new dataset's id.")
    components: int
    explained_variance: list[float]
    explained_variance_ratio: list[float]
    over: str
    solver: Solver
    seconds: dict[str, float] = Field(description="Each stage's time.")
    warnings: list[str]
    model: str | None = None
    version: int | None = None


class Reduce(DatasetJob, Reduction):
    """PCA or LDA. Gives a new dataset, `reduced.h5` and plots, and with `model` keeps the projection."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"dataset": "DATASET_ID", "method": "pca", "components": 2}]}
    )
    kind: ClassVar[str] = "reduce"
    Result: ClassVar[type[BaseModel]] = ReduceResult

    model: Name | None = Field(None, description="A name to keep the projection under, for `/transform`.")

    def own_reductions(self) -> list[Reduction]:
        return [Reduction(**self.model_dump(include=set(Reduction.model_fields)))]

    def check(self, dataset: Description, model: dict[str, Any] | None) -> None:
        self.reductions(dataset)

    def run(self, context: Context) -> Outcome:
        import polars as pl

        from workers import reduced_file
        from workers.datasets import open_dataset
        from workers.datasets.base import write_description

        clock, attempt, data = _Clock(), context.attempt, open_dataset(context.order.dataset)
        reductions, columns = self.reductions(data.description), self.columns(data.description)
        labels = data.labels(columns.label) if columns.label or data.description.kind == "images" else None
        reducing, notes = self._reducing(data, reductions, labels, context)
        clock.lap("read")
        reducer = reducing.fit(context.stage("fitting", 0.1, 0.5))
        projection, options = reducer.projection, reductions[-1]
        clock.lap("fit")

        index, names = data.index(also=columns.group), reducing.columns(reducer)
        texts = {
            "ids": index[:, int(data.description.kind == "table" and index.width > 1)],
            "columns": pl.Series(names),
        }
        texts["labels"] = pl.Series([None] * len(index)) if labels is None else labels
        facts = {"method": options.method, "over": str(options.over)}

        def reserve(shapes: Any, dtype: str) -> list[reduced_file.Place]:
            return reduced_file.lay_out(attempt.artifacts / reduced_file.NAME, shapes, dtype, projection, texts, facts)

        made = reducing.write(reducer, reserve, attempt.dataset, context.stage("projecting", 0.5, 0.9))
        assert context.order.root
        request = self.model_dump(include=TABLE_OPTIONS, exclude_defaults=True)
        made = made.model_copy(
            update={"lineage": Lineage(root=context.order.root, request=request, reductions=reductions)}
        )
        write_description(attempt.dataset, made)
        clock.lap("project_and_write")
        context.progress("plots", 0.9)
        plots = _plot(reducing, reducer, names, context)
        clock.lap("plots")

        rows = (
            data.description.pixels if data.description.kind == "images" and options.over == "channels" else len(index)
        )
        result = ReduceResult(
            dataset=context.order.job,
            components=len(projection.components),
            explained_variance=projection.variance.tolist(),
            explained_variance_ratio=projection.ratio.tolist(),
            over=str(options.over),
            solver=options.solver_for(rows, len(names)),
            seconds=clock.laps,
            warnings=notes,
        )
        version = None
        if self.model:
            checkpoint.save(kept := checkpoint.Checkpoint.of(reducer), attempt.checkpoint)
            version = NewVersion(self.model, kept.describe(), promote=False)
        return Outcome(result.model_dump(), [reduced_file.NAME, *plots], version, made.model_dump())

    def _reducing(
        self,
        data: "StoredTable | StoredImages",
        reductions: list[Reduction],
        labels: "pl.Series | None",
        context: Context,
    ) -> tuple["Reducing", list[str]]:
        import polars as pl

        from workers.datasets import StoredImages
        from workers.reducing import OverChannels, OverRows

        source, columns = data.description, self.columns(data.description)
        labelling, y = Labelling(self.label_map, columns.missing_labels), np.full(source.rows, -1, np.int32)
        counts = {} if labels is None else counted(labels)
        # PCA only colours its plot by the label, which may then be a measurement.
        is_wanted = len(counts) <= MOST_CLASSES or any(options.method == "lda" for options in reductions)
        classes = labelling.names(counts) if is_wanted else []
        if labels is not None and classes:
            y = labelling.encode(labels, classes)
        if reductions[0].over == "channels":
            assert isinstance(data, StoredImages)
            return OverChannels(reductions[0], data, y, classes, self.seed), []
        if source.kind == "table":
            patients = self.patients(data, columns)
            columns = dataclasses.replace(columns, group=patients.column if patients else None)
            front = table_front(source, columns.set_aside, columns.missing, standardize=False)
        else:
            front = pixel_front(source, reductions[0].size)
        rows = data.extract(front.intake, None, context, context.stage("reading", 0, 0.1))
        rows.refuse_unreadable()
        index = data.index(also=columns.group, but=[*columns.ignore, columns.label or ""])
        carried = pl.DataFrame([*index.get_columns()[source.kind == "table" :], *([] if labels is None else [labels])])
        shards = Shards.of(rows.sources, y, y)
        return OverRows(reductions, front, shards, classes, carried, source, self.seed), front.warnings


class _Clock:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, name: str) -> None:
        began, self._last = self._last, time.perf_counter()
        self.laps[name] = round(self._last - began, 4)


def _plot(reducing: "Reducing", reducer: Reducer, names: list[str], context: Context) -> list[str]:
    sample, projection = reducing.sample(reducer), reducer.projection
    shown = np.unique(np.linspace(0, len(names) - 1, MOST_CORRELATED).round().astype(int))
    drawings: dict[str, tuple[object, ...]] = {
        "scree": (projection,),
        "components": (projection, projection.transform(sample.before)[:, :2], sample.y, sample.classes),
        "correlation": (sample.before[:, shown], [names[column] for column in shown]),
        **({"before_after": (sample.panels,)} if sample.panels else {}),
    }
    return list(context.map(operator.call, [partial(_draw, context.attempt, *each) for each in drawings.items()]))


def _draw(attempt: Attempt, plot: str, arguments: tuple[object, ...]) -> str:
    from models.reduction import plots
    from workers.artifacts import write_artifact

    with warnings.catch_warnings(action="ignore"):  # one about a missing glyph would quote a user's name
        return write_artifact(attempt, f"{plot}.png", [getattr(plots, plot)(*arguments)])
