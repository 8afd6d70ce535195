from dataclasses import dataclass

import numpy as np

from models.arrays import Array
from models.files import cache_key
from models.vision.appearance import look
from models.vision.arithmetic import Arithmetic
from models.vision.backbone import Backbone
from models.vision.bags import Bag
from models.vision.preprocessing import Engine, Tiling


@dataclass(frozen=True, slots=True)
class Reading:
    pixels: Array
    """The whole picture at the model's scale, in its own colours."""
    aspect: float
    """The file's own width over its height."""
    grid: Array
    """[views, rows, columns, channels]"""
    bag: Bag


@dataclass(frozen=True)
class ImageReader:
    """A backbone that is ready to run. It may be called from many threads."""

    backbone: Backbone
    arithmetic: Arithmetic
    device: str
    reason: str
    engine: Engine

    @property
    def key(self) -> str:
        """Equal for two readers that give the same features."""
        return cache_key(self.backbone.key, self.arithmetic.key)

    def read(self, content: bytes, microns_per_pixel: float | None = None) -> Reading:
        preprocessing = self.backbone.preprocessing
        image = preprocessing.picture(content)
        pixels = preprocessing.scaled(image, microns_per_pixel)
        grid = preprocessing.grid(self.engine, pixels)
        cells = grid.reshape(-1, grid.shape[3])
        mean = cells.mean(axis=0, dtype=np.float32)
        bag = Bag(mean, look(pixels), cells if isinstance(preprocessing, Tiling) else mean[None])
        return Reading(pixels, image.width / image.height, grid, bag)
