import dataclasses
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from models import checkpoint
from models.classifiers.base import Choice
from models.classifiers.choices import DEFAULTS, AnyChoice
from models.classifiers.images import ImageChoice
from models.cleaning.options import Cleaning
from models.decision import Aim
from models.errors import InputError, listing
from models.evaluation.comparison import Compared
from models.evaluation.folds import NEVER
from models.evaluation.holdout import Holdout
from models.evaluation.metrics import at_prevalence, is_at_chance, measure, scored
from models.evaluation.outer import Outer, Split
from models.evaluation.validation import predict_held_out, validate
from models.fronts import Front, pixel_front
from models.inputs.cells import fold
from models.inputs.description import Description, Finding, Preparation
from models.inputs.table_plan import are_fine
from models.pipeline import Pipeline
from models.plan import reductions
from models.reduction.fitting import MOST_CHANNELS
from models.reduction.options import Reduction
from models.selection.options import Selection
from models.shards import Shards
from models.training import Recipe
from models.vision.fine_tuning import FineTuning
from models.vision.reduced_channels import ReducedChannels
from workers.context import Context
from workers.jobs.base import Columns, DatasetJob, Name, NewVersion, Outcome, Subgroups

if TYPE_CHECKING:
    from workers.examples import Examples
    from workers.study import Study

AT_CHANCE = "The model did not do clearly better than chance, so every answer is marked for review."
LINKED = "{rows:,} row(s) that `holdout` picks are not scored: their patients were also seen outside it."


class TrainResult(BaseModel):
    model: str
    version: int | None = Field(None, description="Given when the job is published.")
    classifier: dict[str, Any] = Field(description="The method, with the options that were chosen.")
    reduce: list[Reduction] = Field(description="The reductions ahead of it, with those that made the dataset.")
    removed: int | None = Field(None, description="With cleaning: the rows that the served model did not learn from.")
    selected: list[str] | None = Field(None, description="With selection: the columns that the served model takes.")
    classes: list[str]
    positive: str | None
    metrics: dict[str, Any]
    validation: Split
    comparison: list[Compared] = Field(
        description="On the same folds. Images: other methods, with a frozen backbone and no reduction. "
        "Tables: the same model without the columns that may leak the label."
    )
    findings: list[Finding]
    warnings: list[str]


class Train(DatasetJob):
    """Train a model, score it on patients it has not seen, and add it as a new version."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"dataset": "DATASET_ID", "label": "diagnosis", "model": "breast"}]}
    )
    kind: ClassVar[str] = "train"
    Result: ClassVar[type[BaseModel]] = TrainResult

    model: Name = Field(description="The model's name.")
    classifier: AnyChoice | None = Field(None, description="By default `auto`, or `dml` for images.")
    clean: Cleaning | None = Field(None, description="Cleaning of each fold's training rows. Test rows all stay.")
    select: Selection | None = Field(None, description="A selection to make inside each fold, after cleaning.")
    reduce: Reduction | None = Field(None, description="A reduction to fit inside each fold, ahead of the classifier.")
    folds: int = Field(5, ge=2, le=20, description="Folds of the outer split.")
    holdout: Holdout | None = Field(None, description="Instead of `folds`: score on a later period or another site.")
    sensitivity: float | None = Field(None, gt=0, lt=1, description="The share of the positive class to catch.")
    prevalence: float | None = Field(
        None, gt=0, lt=1, description="The positive class's share of the patients to be served, if not as in the data."
    )
    subgroups: Subgroups = Field(default_factory=list)
    promote: bool = Field(False, description="Make the new version live. Needs an admin key.")

    @property
    def needs_admin(self) -> bool:
        return self.promote

    def own_steps(self) -> list[Preparation]:
        return [options for options in (self.clean, self.select, self.reduce) if options]

    def columns(self, dataset: Description) -> Columns:
        columns = super().columns(dataset)
        if not self.holdout:
            return columns
        if dataset.kind != "table":
            if self.holdout.column != "patient":
                raise InputError("For images, `holdout` can only name the column `patient`.")
            return columns
        if (name := dataset.find([self.holdout.column])[0].name) == columns.label:
            raise InputError("`holdout` and `label` name the same column.")
        return dataclasses.replace(columns, ignore=[*columns.ignore, name])

    def _choice(self, dataset: Description, reducing: list[Reduction]) -> Choice:
        default = DEFAULTS["table" if any(options.over != "channels" for options in reducing) else dataset.kind]
        if self.classifier and self.classifier.takes != default.takes:
            raise InputError(
                f"`{self.classifier.method}` is not for a dataset of kind {default.takes}. Try `{default.method}`."
            )
        return self.classifier or default

    def check(self, dataset: Description, model: dict[str, Any] | None) -> None:
        self.check_classes(dataset, self.folds)
        self.check_subgroups(dataset, self.subgroups)
        reducing = reductions(self.steps(dataset))
        choice = self._choice(dataset, reducing)
        if dataset.kind == "table":
            if self.holdout and self.holdout.values and (known := dataset.find([self.holdout.column])[0].values):
                self.holdout.among(list(known))
        elif dataset.are_cubes and not reducing:
            raise InputError('A network takes three channels, and these are cubes. Add `"reduce": {"components": 3}`.')
        elif isinstance(choice, ImageChoice):
            if dataset.slides and (choice.fine_tune or not choice.reads_slides):
                raise InputError("Whole slides can only train `dml` or `mil`, without `fine_tune`.")
            if reducing and (choice.stain or (reducing[0].components or 0) > MOST_CHANNELS):
                raise InputError(f"For a network, the maximum of `components` is {MOST_CHANNELS}, with no `stain`.")
            choice.layout(dataset, None)

    def run(self, context: Context) -> Outcome:
        from models.evaluation.report import Report
        from workers.artifacts import predictions_frame, write_artifact, write_predictions
        from workers.datasets import StoredImages, StoredTable, open_dataset
        from workers.study import Study

        context.progress("preparing", 0)
        data = open_dataset(context.order.dataset)
        study, steps = Study.supervised(self, data, self.columns(data.description)), self.steps(data.description)
        choice = self._choice(data.description, reductions(steps))
        recipe = self._recipe(study, choice, steps, context)
        front = recipe.front
        start = 0.5 if front.intake.kind != "table" and type(recipe) is Recipe else 0.05
        if isinstance(data, StoredImages) and data.description.are_cubes and isinstance(recipe, ReducedChannels):
            rows, others = data.unread(), {}  # a cube has no features until a fold has reduced it
        else:
            rows = data.extract(front.intake, None, context, context.stage("features", 0.02, start))
            others = choice.comparisons()
        examples = study.examples(rows, front, context, self.folds)
        shards = study.shards(examples, steps, context).where(labelled := study.y >= 0)

        outer = self._outer(study, shards)
        found = validate(recipe, others, shards, outer, context.map, context.between(start, 0.95))
        context.progress("scoring", 0.95)
        tested, pipeline = shards.where(outer.folds != NEVER), found.final.pipeline
        metrics = measure(tested.y, tested.groups, found.predictions, pipeline, study.positive, self.seed)
        metrics |= {"at_prevalence": at_prevalence(metrics, self.prevalence)} if self.prevalence else {}
        labelled[labelled] = outer.folds != NEVER
        scored_rows = np.flatnonzero(labelled)
        if self.subgroups and isinstance(data, StoredTable):
            scoring = tested.y, found.predictions, study.positive
            metrics["subgroups"] = data.subgroups(self.subgroups, study.columns.missing, scored_rows, *scoring)
        pipeline = pipeline.model_copy(update={"at_chance": is_at_chance(metrics)})
        result = TrainResult(
            model=self.model,
            classifier=choice.described(found.final.method, pipeline.classifier),
            reduce=reductions(steps),
            classes=study.classes,
            positive=pipeline.positive,
            metrics=metrics,
            validation=outer.split,
            comparison=found.comparison,
            findings=study.findings,
            warnings=[
                *front.warnings,
                *examples.notes,
                *(finding.message for finding in study.findings if finding.kind != "may-leak"),
                *(
                    f"A classifier was fitted on a sample of {n:,} rows."
                    for n in set(found.final.method.samples(len(shards)))
                ),
                *[LINKED.format(rows=outer.spared.sum())] * bool(self.holdout and outer.spared.any()),
                *[AT_CHANCE] * pipeline.at_chance,
            ],
            **found.final.facts,
        )
        self._try_without_suspects(study, recipe, shards, outer, result, context)
        training = self._training(result, study, examples, front, pipeline, context)
        record = result.model_dump(include={"metrics", "validation", "warnings"})
        made = checkpoint.Checkpoint.of(pipeline, training=training, **record)
        checkpoint.save(made, context.attempt.checkpoint)

        index, folds = data.rows_of(scored_rows, study.columns.group), outer.folds[outer.tested]
        names_patients = self.holdout and study.columns.group and fold(self.holdout.column) == fold(study.columns.group)
        report = Report(
            name=self.model,
            model=made,
            kind=self.kind,
            request=self.as_reported(but=["holdout"] * bool(names_patients)),
            rows=data.description.rows,
            data_hash=data.description.data_hash,
            method=str(outer.split),
            y=tested.y,
            probabilities=found.predictions.probabilities,
            **{name: getattr(result, name) for name in ("positive", "metrics", "warnings", "comparison")},
        ).render()
        frame = predictions_frame(index, study.classes, found.predictions, tested.y, folds)
        artifacts = [
            write_artifact(context.attempt, "report.html", [report]),
            write_predictions(context.attempt, [frame]),
        ]
        return Outcome(result.model_dump(), artifacts, NewVersion(self.model, made.describe(), self.promote))

    def _recipe(self, study: "Study", choice: Choice, steps: list[Preparation], context: Context) -> Recipe:
        from workers.datasets import StoredTable

        data, aim = study.data, Aim(study.positive, self.sensitivity, self.prevalence)
        if aim.positive is None and (aim.sensitivity or aim.prevalence):
            raise InputError("`sensitivity` and `prevalence` are of one class. Name it in `positive`.")
        if isinstance(data, StoredTable):
            front = study.table_front()
        elif isinstance(choice, ImageChoice):
            front = data.front(choice, self.seed, context)
        else:
            front = pixel_front(data.description, reductions(steps)[0].size)
        recipe = Recipe(front.preparing(steps, self.seed), study.classes, aim, choice.candidates(), self.seed)
        if not isinstance(choice, ImageChoice) or isinstance(data, StoredTable):
            return recipe
        common = vars(recipe)
        if choice.fine_tune:
            recipe = FineTuning(**common, folder=context.order.store.resumable(context.order.job))
        for options in reductions(steps):
            recipe = ReducedChannels(
                **common, inner=recipe, options=options, images=data.description, scratch=context.attempt.scratch
            )
        return recipe

    def _outer(self, study: "Study", shards: Shards) -> Outer:
        if not self.holdout:
            return Outer.by_patient(shards, study.classes, self.folds, self.seed, study.leaks.is_recording)
        dataset = study.data.description
        column = dataset.find([self.holdout.column])[0].name if dataset.kind == "table" else self.holdout.column
        is_asked = self.holdout.rows(partial(study.data.labels, column))
        return Outer.asked(shards, study.classes, is_asked[study.y >= 0], self.seed)

    def _try_without_suspects(
        self, study: "Study", recipe: Recipe, shards: Shards, outer: Outer, result: TrainResult, context: Context
    ) -> None:
        if not (suspects := study.leaks.suspects):
            return
        warning, intake = f"{listing(suspects)} may leak the label.", recipe.front.intake
        if intake.kind == "table" and len(suspects) < len(intake.columns):
            context.progress("without suspect columns", 0.96)
            recipe = dataclasses.replace(recipe, front=recipe.front.without(suspects))
            predictions = predict_held_out(recipe, shards, outer, context.map, lambda share: None)
            scores = scored(shards.where(outer.folds != NEVER).y, predictions, study.positive)
            result.comparison.append(Compared(name=f"Without {listing(suspects)}", **scores))
            name = "balanced_accuracy" if scores["roc_auc"] is None else "roc_auc"
            warning += f" `{name}` is {result.metrics[name]:.3f} with, and {scores[name]:.3f} without."
        result.warnings.append(f"{warning} Name in `ignore` what will not be known when a prediction is needed.")

    def _training(
        self,
        result: TrainResult,
        study: "Study",
        examples: "Examples",
        front: Front,
        pipeline: Pipeline,
        context: Context,
    ) -> checkpoint.Training:
        dataset, identity, also = study.data.description, None, None
        if front.intake.kind == pipeline.intake.kind == "table" and (also := front.narrowing(pipeline.intake)):
            assert dataset.kind == "table" and pipeline.intake.kind == "table"
            identity = front.intake
            also = also if are_fine(dataset.find(pipeline.intake.names), dataset.rows) else None
        return checkpoint.Training(
            method=result.classifier,
            label=study.columns.label,
            label_map=self.label_map,
            missing_labels=study.columns.missing_labels,
            group=study.columns.group,
            group_pattern=study.patients.pattern if study.patients else None,
            data_hash=dataset.data_hash,
            seed=self.seed,
            fingerprints=examples.fingerprints(context.attempt.scratch, also, context.map),
            identity=identity,
        )
