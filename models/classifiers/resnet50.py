from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field

from models.classifiers.base import Choice
from models.classifiers.logistic import Logistic


class Resnet50(Choice):
    """A linear head on the pooled features of a frozen, pretrained ResNet-50."""

    takes: ClassVar[Literal["images"]] = "images"

    method: Literal["resnet50"] = "resnet50"
    backbone: str = Field(
        "resnet50.tv_in1k",
        pattern=r"^resnet50(\.[A-Za-z0-9_]+)?$",
        description="timm's name for the weights, or a file of that name in the backbones folder.",
    )
    precision: Literal["auto", "f32"] = Field(
        "auto", description="`auto` trains, validates and serves in int8 on a CPU, and in f32 on a GPU."
    )
    C: float | None = Field(None, gt=0, le=1e6, description="The head's inverse penalty. Tuned unless given.")

    def candidates(self, columns: int) -> Sequence[Logistic]:
        return [Logistic(C=C) for C in ([self.C] if self.C else [0.001, 0.01])]
