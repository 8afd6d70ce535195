"""Computing the bags of many pictures across a cluster, and keeping them."""

import dataclasses
import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from upath import UPath

from models.files import cache_key
from models.pipeline import Intake
from models.shards import Map, Shards
from models.vision.bags import BagFile, Picture
from models.vision.intake import ImageIntake
from models.vision.pixel_intake import PixelIntake
from models.vision.pooling import PoolingHead
from models.vision.preprocessing import Tiling
from models.vision.reader import ImageReader

TOGETHER = 24

_started: dict[str, ImageReader] = {}


@dataclass(frozen=True)
class Extraction:
    intake: ImageIntake | PixelIntake
    timings: UPath
    kept: UPath
    """Where features stay, for any later job with the same weights, preprocessing and precision."""
    scratch: UPath
    head: PoolingHead | None = None
    """The model that slides are being scored by, if they are."""

    def reader(self) -> ImageReader | PixelIntake:
        if self.intake.kind == "pixels":
            return self.intake
        if (reader := _started.get(self.intake.key)) is None:
            _started.clear()  # a compiled backbone is large: a process keeps only its last
            reader = _started[self.intake.key] = self.intake.start(self.timings)
        return dataclasses.replace(reader, backbone=self.intake.backbone)

    def run(self, pictures: Sequence[Picture], map: Map, main_map: Map) -> list[BagFile]:
        """Files that hold the pictures' bags in order. `main_map` gets the pass that takes the time."""
        folder, files = self.kept / next(map(_reader_key, [self])), []
        for is_slide, run in itertools.groupby(enumerate(pictures), lambda pair: pair[1].is_slide):
            numbered, step = list(run), 1 if is_slide else TOGETHER
            for start in range(0, len(numbered), step):
                scored, batch = is_slide and self.head is not None, numbered[start : start + step]
                stem = (self.scratch if scored else folder) / f"{batch[0][0]}-{batch[-1][0]}"
                files.append(BagFile(stem, [picture for _, picture in batch], scored))
        lacking = [file for file in files if not file.exists]
        work: list[Callable[[], None]] = [partial(self._images, f) for f in lacking if not f.pictures[0].is_slide]
        pieces, joins = self._slide_work([file for file in lacking if file.pictures[0].is_slide], map)
        list(main_map(operator.call, work + pieces))
        list(map(operator.call, joins))
        return files

    def _images(self, file: BagFile) -> None:
        read = self.reader().read
        file.write([read(picture.path.read_bytes(), picture.microns_per_pixel).bag for picture in file.pictures])

    def _slide_work(self, files: list[BagFile], map: Map) -> tuple[list[Callable[[], None]], list[Callable[[], None]]]:
        reads: list[Callable[[], None]] = []
        joins: list[Callable[[], None]] = []
        if files:
            from models.vision.slide_bags import Piece, join_pieces, plan_slide, read_piece

            assert self.intake.kind == "images"
            tiling = self.intake.backbone.preprocessing
            assert isinstance(tiling, Tiling)
            for file, lots in zip(files, map(partial(plan_slide, tiling), [f.pictures[0] for f in files]), strict=True):
                stems = (self.scratch / f"{file.stem.name}-piece-{number}" for number in itertools.count())
                pieces = [Piece(file.pictures[0], lot, next(stems)) for lot in lots]
                reads += [partial(self._with_reader, read_piece, piece) for piece in pieces]
                joins.append(partial(self._with_reader, join_pieces, pieces, file))
        return reads, joins

    def _with_reader(self, work: Callable[..., None], *arguments: object) -> None:
        work(self.reader(), self.head, *arguments)


def _reader_key(extraction: Extraction) -> str:
    return extraction.reader().key


def own_place(folder: UPath, intake: ImageIntake, shards: Shards) -> UPath:
    return folder / cache_key(intake.backbone.key, [str(bag.picture.path) for bag in shards.rows()])


def read_again(intake: Intake, shards: Shards, folder: UPath, map: Map) -> Shards:
    """The same pictures through an intake that was fitted on one fold, in the arithmetic that would serve it."""
    assert isinstance(intake, ImageIntake)
    place = own_place(folder, intake, shards)
    files = Extraction(intake, place, place, place).run([bag.picture for bag in shards.rows()], map, map)
    return Shards.of([files], shards.y, shards.groups, shards.flawed)
