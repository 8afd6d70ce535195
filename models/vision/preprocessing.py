from typing import Annotated, Literal, Self

import numpy as np
from PIL import Image
from pydantic import Field, model_validator

from models.arrays import Array
from models.errors import InputError
from models.inputs.images import MOST_PIXELS
from models.parts import Part

Side = Annotated[int, Field(ge=32, le=2048)]
Level = Annotated[float, Field(allow_inf_nan=False)]
Spread = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


class Preprocessing(Part):
    """torchvision's `Resize`, `CenterCrop` and `Normalize`. The defaults are its ImageNet recipe."""

    resize: Side | tuple[Side, Side] = Field(256, description="The shorter side, or [height, width].")
    crop: Side | None = Field(224, description="The side of the square in the centre; null for all.")
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    mean: tuple[Level, Level, Level] = (0.485, 0.456, 0.406)
    std: tuple[Spread, Spread, Spread] = (0.229, 0.224, 0.225)

    @model_validator(mode="after")
    def _gives_one_size(self) -> Self:
        if self.crop is None and isinstance(self.resize, int):
            raise ValueError("without a `crop`, `resize` must be [height, width]")
        if self.crop and self.crop > np.min(self.resize):
            raise ValueError("`crop` cannot be larger than `resize`")
        return self

    @property
    def size(self) -> tuple[int, int]:
        """The network's input: height and width."""
        if self.crop:
            return self.crop, self.crop
        assert isinstance(self.resize, tuple)
        return self.resize

    def pixels(self, image: Image.Image) -> Array:
        """Still 8-bit: the network scales them itself."""
        if isinstance(self.resize, int):
            shorter = min(image.size)
            height, width = self.resize * image.height // shorter, self.resize * image.width // shorter
        else:
            height, width = self.resize
        if height * width > MOST_PIXELS:
            raise InputError("The image is too long and thin to be resized.")
        rows, columns = self.size
        top, left = round((height - rows) / 2), round((width - columns) / 2)
        # Resizing only the part that is kept rounds a few pixels otherwise, which moves answers by over 1e-3.
        resized = image.resize((width, height), _FILTERS[self.interpolation])
        return np.asarray(resized.crop((left, top, left + columns, top + rows)))
