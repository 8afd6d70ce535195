"""What comes before the classifier, for each kind of data."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from upath import UPath

from models.classifiers.images import ImageChoice, OfBag
from models.inputs.description import ImagesDescription, TableDescription
from models.inputs.table_plan import plan_table
from models.inputs.table_screen import TableScreen
from models.pipeline import Intake
from models.reduction.fitting import fit_step
from models.reduction.options import Reduction
from models.screen import Screen
from models.shards import Map, Shards
from models.steps.base import Step
from models.steps.one_hot import OneHot
from models.steps.standardize import Standardize
from models.vision.bags import Picture
from models.vision.engines import has_gpu
from models.vision.frozen import full_precision, quantized
from models.vision.pixel_intake import PixelIntake
from models.vision.pretrained import pretrained
from models.vision.screen import ImageScreen
from models.vision.stain import Stain

SHIFT_IMAGES = 12
REDUCED_VARIANCE = 30


@dataclass(frozen=True)
class Front:
    intake: Intake
    columns: int
    screen: Callable[[Shards, Map], Screen]
    steps: Sequence[Callable[[Shards, Map], Step]]
    rows_identify: bool = True
    """Whether equal rows are copies of each other."""
    warnings: list[str] = field(default_factory=list)

    def reduced(self, reductions: Sequence[Reduction], seed: int) -> "Front":
        columns = min(self.columns, REDUCED_VARIANCE)
        steps: list[Callable[[Shards, Map], Step]] = [
            *self.steps,
            *(partial(fit_step, options, seed, columns) for options in reductions),
        ]
        return dataclasses.replace(self, columns=columns, steps=steps)


def table_front(
    table: TableDescription, set_aside: Sequence[str], missing: Mapping[str, list[str]], *, standardize: bool = True
) -> Front:
    plan = plan_table(table, set_aside, missing)
    levels = [len(column.categories) for column in plan.intake.columns]
    steps = [OneHot(levels=levels).fit] * any(levels) + [Standardize.fit] * standardize
    screen = partial(TableScreen.fit, plan.intake)
    return Front(plan.intake, len(levels), screen, steps, plan.rows_identify, plan.warnings)


def pixel_front(images: ImagesDescription, size: int) -> Front:
    intake = PixelIntake(size=size, bands=images.bands)
    return Front(intake, intake.width, partial(ImageScreen.fit, False), [OfBag(field="mean").fit])


def image_front(
    choice: ImageChoice, images: ImagesDescription, sample: Sequence[Picture], local: Path, cache: UPath
) -> Front:
    weights = pretrained(choice.backbone, local, cache)
    options = {"stain": Stain() if choice.stain else None, "views": choice.views}
    preprocessing = choice.layout(images, weights.image_size).model_copy(update=options)
    backbone = weights.backbone(preprocessing, cache)
    in_full = choice.precision == "f32" or choice.fine_tune or has_gpu()
    intake = full_precision(backbone, cache) if in_full else quantized(backbone, sample, cache)
    return Front(intake, intake.width, partial(ImageScreen.fit, images.microns_per_pixel is not None), [])
