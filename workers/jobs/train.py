import dataclasses
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from models import checkpoint
from models.classifiers.base import Choice
from models.classifiers.choices import DEFAULTS, AnyChoice
from models.classifiers.images import ImageChoice
from models.errors import InputError, listing
from models.evaluation.comparison import Compared
from models.evaluation.metrics import is_at_chance, measure
from models.evaluation.validation import Split, check_enough_patients, validate
from models.files import Blob
from models.fronts import SHIFT_IMAGES, Front, image_front, pixel_front, table_front
from models.inputs.description import Description, ImagesDescription, TableDescription
from models.inputs.labels import Labelling, counted, too_many_classes
from models.reduction.fitting import MOST_CHANNELS
from models.reduction.options import Reduction
from models.training import Recipe
from models.vision.fine_tuning import FineTuning
from models.vision.reduced_channels import ReducedChannels
from workers.context import Context
from workers.jobs.base import NO_GROUP, Columns, DatasetJob, Name, NewVersion, Outcome

if TYPE_CHECKING:
    from workers.datasets import StoredImages, StoredTable
    from workers.examples import Examples

AT_CHANCE = "The model did not do clearly better than chance, so every answer is marked for review."


class TrainResult(BaseModel):
    model: str
    version: int | None = Field(None, description="Given when the job is published.")
    classifier: dict[str, Any] = Field(description="The method, with the options that were chosen.")
    reduce: list[Reduction] = Field(description="The reductions ahead of it, with those that made the dataset.")
    classes: list[str]
    positive: str | None
    metrics: dict[str, Any]
    validation: Split
    comparison: list[Compared] = Field(
        description="Images: other methods on the same folds, with a frozen backbone and no reduction."
    )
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
    reduce: Reduction | None = Field(None, description="A reduction to fit inside each fold, ahead of the classifier.")
    folds: int = Field(5, ge=2, le=20, description="Folds of the outer split.")
    promote: bool = Field(False, description="Make the new version live. Needs an admin key.")

    @property
    def needs_admin(self) -> bool:
        return self.promote

    def own_reductions(self) -> list[Reduction]:
        return [self.reduce] if self.reduce else []

    def _choice(self, dataset: Description) -> Choice:
        rows_made = any(options.over != "channels" for options in self.reductions(dataset))
        default = DEFAULTS["table" if rows_made else dataset.kind]
        if self.classifier and self.classifier.takes != default.takes:
            raise InputError(
                f"`{self.classifier.method}` is not for a dataset of kind {default.takes}. Try `{default.method}`."
            )
        return self.classifier or default

    def check(self, dataset: Description, model: dict[str, Any] | None) -> None:
        columns = self.columns(dataset)
        counts = self._check_table(dataset, columns) if dataset.kind == "table" else self._check_images(dataset)
        if counts is not None:
            labelling = Labelling(self.label_map, columns.missing_labels)
            labelling.classes(counts, self.positive)
            # There are no more patients than rows. The job counts them exactly.
            is_grouped = dataset.kind == "images" and self.group != NO_GROUP and not self.group_pattern
            most = dataset.groups if dataset.kind == "images" and is_grouped else dataset.rows
            check_enough_patients(most, labelling.sizes(counts), self.folds)

    def _check_table(self, table: TableDescription, columns: Columns) -> dict[str, int] | None:
        if columns.label is None:
            names = [column.name for column in table.columns]
            raise InputError(f"`label` must name the column to predict, one of {listing(names, 40)}.")
        [label] = table.find([columns.label])
        if label.values is None and not self.label_map and (label.distinct > table.rows / 4 or not label.whole):
            raise too_many_classes()
        table_front(table, columns.set_aside, columns.missing)
        self._choice(table)
        return label.values

    def _check_images(self, images: ImagesDescription) -> dict[str, int]:
        if not images.classes:
            raise InputError(
                "The images have no labels, or only one class. Put them in a folder per class, or add a labels.csv."
            )
        if images.without_patient and self.group != NO_GROUP and not self.group_pattern:
            raise InputError(
                f"{images.without_patient} of the images have no patient, and the score of a split by image "
                "would not hold for new patients. Add a labels.csv with a `patient` column, or a "
                '`group_pattern`; or say `"group": "none"` if each image is from a different patient.'
            )
        choice, reductions = self._choice(images), self.reductions(images)
        if images.are_cubes and not reductions:
            raise InputError('A network takes three channels, and these are cubes. Add `"reduce": {"components": 3}`.')
        if isinstance(choice, ImageChoice):
            if images.slides and (choice.fine_tune or not choice.reads_slides):
                raise InputError("Whole slides can only train `dml` or `mil`, without `fine_tune`.")
            if reductions and (choice.stain or (reductions[0].components or 0) > MOST_CHANNELS):
                raise InputError(f"For a network, the maximum of `components` is {MOST_CHANNELS}, with no `stain`.")
            choice.layout(images, None)
        return images.classes

    def run(self, context: Context) -> Outcome:
        from models.evaluation.report import render_report
        from workers.artifacts import predictions_frame, write_artifact, write_predictions
        from workers.datasets import StoredImages, open_dataset
        from workers.examples import Examples

        context.progress("preparing", 0)
        data = open_dataset(context.order.dataset)
        columns, choice = self.columns(data.description), self._choice(data.description)
        labels, labelling = data.labels(columns.label), Labelling(self.label_map, columns.missing_labels)
        classes, positive = labelling.classes(counted(labels), self.positive)
        patients = self.patients(data, columns)
        columns = dataclasses.replace(columns, group=patients.column if patients else None)

        front, reductions = self._front(data, choice, columns, context), self.reductions(data.description)
        recipe = self._recipe(
            Recipe(front, classes, positive, choice.candidates(front.columns), self.seed),
            choice,
            data.description,
            context,
        )
        start = 0.5 if front.intake.kind != "table" and type(recipe) is Recipe else 0.05
        if isinstance(data, StoredImages) and data.description.are_cubes and isinstance(recipe, ReducedChannels):
            rows, others = data.unread(), {}  # a cube has no features until a fold has reduced it
        else:
            rows = data.extract(front.intake, None, context, context.stage("features", 0.02, start))
            others = choice.comparisons()
        examples = Examples.of(rows, labelling.encode(labels, classes), patients, front.rows_identify)
        shards = examples.for_training()

        found = validate(recipe, others, shards, self.folds, context.map, context.between(start, 0.95))
        context.progress("scoring", 0.95)
        y, groups = shards.y[found.tested], shards.groups[found.tested]
        metrics = measure(y, groups, found.predictions, found.pipeline, positive, self.seed)
        pipeline = found.pipeline.model_copy(update={"at_chance": is_at_chance(metrics)})
        result = TrainResult(
            model=self.model,
            classifier=choice.described(found.method),
            reduce=reductions,
            classes=classes,
            positive=pipeline.positive,
            metrics=metrics,
            validation=found.split,
            comparison=found.comparison,
            warnings=[
                *front.warnings,
                *examples.warnings(),
                *found.warnings,
                *[AT_CHANCE] * pipeline.at_chance,
            ],
        )
        training = self._training(result, columns, data.description, examples, context)
        record = result.model_dump(include={"metrics", "validation", "warnings"})
        made = checkpoint.Checkpoint.of(pipeline, training=training, **record)
        checkpoint.save(made, context.attempt.checkpoint)

        index = data.index(also=columns.group)[examples.labelled[found.tested]]
        report = render_report(
            self.model, str(found.split), pipeline.positive, metrics, result.warnings, found.comparison
        )
        artifacts = [
            write_artifact(context.attempt, "report.html", [report]),
            write_predictions(context.attempt, [predictions_frame(index, classes, found.predictions, y, found.folds)]),
        ]
        return Outcome(result.model_dump(), artifacts, NewVersion(self.model, made.describe(), self.promote))

    def _front(self, data: "StoredTable | StoredImages", choice: Choice, columns: Columns, context: Context) -> Front:
        from workers.datasets import StoredTable

        reductions, order = self.reductions(data.description), context.order
        if isinstance(data, StoredTable):
            front = table_front(data.description, columns.set_aside, columns.missing, standardize=not reductions)
        elif isinstance(choice, ImageChoice):
            sample, folders = data.shuffled(self.seed, SHIFT_IMAGES), (order.backbones, order.store.backbones)
            return context.call(partial(image_front, choice, data.description, sample, *folders))
        else:
            front = pixel_front(data.description, reductions[0].size)
        return front.reduced(reductions, self.seed) if reductions else front

    def _recipe(self, recipe: Recipe, choice: Choice, dataset: Description, context: Context) -> Recipe:
        if not isinstance(choice, ImageChoice) or dataset.kind != "images":
            return recipe
        common = vars(recipe)
        if choice.fine_tune:
            recipe = FineTuning(**common, folder=context.order.store.resumable(context.order.job))
        for options in self.reductions(dataset):
            recipe = ReducedChannels(
                **common, inner=recipe, options=options, images=dataset, scratch=context.attempt.scratch
            )
        return recipe

    def _training(
        self,
        result: TrainResult,
        columns: Columns,
        dataset: Description,
        examples: "Examples",
        context: Context,
    ) -> checkpoint.Training:
        return checkpoint.Training(
            method=result.classifier,
            label=columns.label,
            label_map=self.label_map,
            missing_labels=columns.missing_labels,
            group=columns.group,
            group_pattern=examples.patients.pattern if examples.patients else None,
            data_hash=dataset.data_hash,
            seed=self.seed,
            fingerprints=Blob.write(context.attempt.scratch, examples.fingerprints().to_bytes()),
        )
