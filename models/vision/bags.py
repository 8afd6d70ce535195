"""A picture as a bag of instances: the cells of its feature map. An image model's rows are bags."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from upath import UPath

from models.arrays import Array
from models.files import map_array, read_array, write_array
from models.vision.appearance import LOOK


@dataclass(frozen=True, slots=True)
class Picture:
    """An image, a slide or a cube in the store."""

    path: UPath
    microns_per_pixel: float | None = None
    is_slide: bool = False
    is_cube: bool = False
    has_gaps: bool = False
    height: int = 0
    width: int = 0
    mask: UPath | None = None
    mask_classes: tuple[int, ...] = ()
    """The set's class for each of the mask's codes, or -1."""

    def pixel_labels(self) -> Array:
        assert self.mask
        labels: Array = np.array(self.mask_classes, np.int16)[read_array(self.mask)]
        return labels


@dataclass(slots=True)
class Bag:
    mean: Array
    look: Array
    cells: Array
    """[instances, channels]. For a model that only ever averages them, just their mean."""
    is_evidence: bool = False
    """A slide being scored has too many cells to keep, so these are what the model made of them."""
    picture: Picture | None = None


def as_rows(bags: Iterable[Bag]) -> Array:
    return np.fromiter(bags, dtype=object)


@dataclass(frozen=True)
class BagFile:
    """A few bags in the store: their cells end to end in one file, and all else in another."""

    stem: UPath
    pictures: Sequence[Picture]
    is_evidence: bool = False

    @property
    def exists(self) -> bool:
        return self.stem.with_suffix(".bags").exists()

    def __len__(self) -> int:
        return len(self.pictures)

    def write(self, bags: Sequence[Bag]) -> None:
        write_array(self.stem.with_suffix(".cells"), np.concatenate([bag.cells for bag in bags]))
        summary = [np.concatenate([[len(bag.cells)], bag.look, bag.mean], dtype=np.float64) for bag in bags]
        write_array(self.stem.with_suffix(".bags"), np.stack(summary))

    def read(self) -> Array:
        summary = read_array(self.stem.with_suffix(".bags"))
        cells = np.split(map_array(self.stem.with_suffix(".cells")), summary[:-1, 0].astype(int).cumsum())
        return as_rows(
            Bag(row[1 + LOOK :], row[1 : 1 + LOOK], own, self.is_evidence, picture)
            for row, own, picture in zip(summary.astype(np.float32), cells, self.pictures, strict=True)
        )


@dataclass(frozen=True)
class Unread:
    """Pictures whose features are not known yet, as bags that only name them."""

    pictures: Sequence[Picture]

    def __len__(self) -> int:
        return len(self.pictures)

    def read(self) -> Array:
        return as_rows(Bag(np.empty(0), np.empty(0), np.empty(0), picture=picture) for picture in self.pictures)
