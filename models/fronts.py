"""What comes before the classifier, for each kind of data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from upath import UPath

from models.classifiers.resnet50 import Resnet50
from models.inputs.description import TableDescription
from models.inputs.table_plan import plan_table
from models.inputs.table_screen import TableScreen
from models.pipeline import Intake
from models.screen import Screen
from models.shards import Map, Shards
from models.steps.base import Step
from models.steps.one_hot import OneHot
from models.steps.standardize import Standardize
from models.vision.backbone import pretrained
from models.vision.frozen import frozen_intake, input_size, with_fallback

SHIFT_IMAGES = 16


@dataclass(frozen=True)
class Front:
    intake: Intake
    columns: int
    screen: Callable[[Shards, Map], Screen] | None
    steps: Sequence[Callable[[Shards, Map], Step]]
    rows_identify: bool = True
    """Whether equal rows are copies of each other."""
    warnings: list[str] = field(default_factory=list)


def table_front(table: TableDescription, set_aside: Sequence[str], missing: Mapping[str, list[str]]) -> Front:
    plan = plan_table(table, set_aside, missing)
    levels = [len(column.categories) for column in plan.intake.columns]
    steps = [OneHot(levels=levels).fit, Standardize.fit] if any(levels) else [Standardize.fit]
    screen = partial(TableScreen.fit, plan.intake)
    return Front(plan.intake, len(levels), screen, steps, plan.rows_identify, plan.warnings)


def image_front(choice: Resnet50, aspect: float, images: Sequence[UPath], local: Path, cache: UPath) -> Front:
    backbone = pretrained(choice.backbone, input_size(aspect), local, cache)
    intake = with_fallback(frozen_intake(backbone, choice.precision, cache), images, cache)
    return Front(intake, intake.width, None, [Standardize.fit])
