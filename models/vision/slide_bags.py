"""A whole slide as one bag: find the tissue, read its tiles at the model's scale, and join the pieces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from upath import UPath

from models.files import read_array, write_array
from models.inputs.slides import open_slide
from models.vision.appearance import LOOK, is_tissue, look
from models.vision.bags import Bag, BagFile, Picture
from models.vision.pooling import PoolingHead
from models.vision.preprocessing import Tiling
from models.vision.reader import ImageReader

LEAST_TISSUE = 0.1
OVERVIEW_SIDE = 2048
PIXELS_PER_PIECE = 16_000_000

Region = tuple[int, int, int, int]
"""Left, top, width and height at the model's scale, in whole tiles."""


@dataclass(frozen=True)
class Piece:
    """One task's share of a slide."""

    picture: Picture
    regions: Sequence[Region]
    stem: UPath


def plan_slide(tiling: Tiling, picture: Picture) -> list[list[Region]]:
    """The regions where the overview shows anything, in lots. A slide with none still gets one."""
    zoom, (tile_height, tile_width) = tiling.zoom_for(picture.microns_per_pixel), tiling.tile
    with open_slide(picture.path) as slide:
        tissue, side = is_tissue(slide.overview(OVERVIEW_SIDE)), slide.largest_read(zoom)
        height, width = slide.height * zoom, slide.width * zoom
    down, across = max(1, side // tile_height) * tile_height, max(1, side // tile_width) * tile_width
    scale = len(tissue) / height
    regions = [
        (left, top, min(across, _whole(width - left, tile_width)), min(down, _whole(height - top, tile_height)))
        for top in range(0, math.ceil(height), down)
        for left in range(0, math.ceil(width), across)
        if tissue[
            int(top * scale) : math.ceil((top + down) * scale), int(left * scale) : math.ceil((left + across) * scale)
        ].any()
    ] or [(0, 0, tile_width, tile_height)]
    lot = max(1, PIXELS_PER_PIECE // (down * across))
    return [regions[start : start + lot] for start in range(0, len(regions), lot)]


def _whole(length: float, tile: int) -> int:
    return math.ceil(length / tile) * tile


def read_piece(reader: ImageReader, head: PoolingHead | None, piece: Piece) -> None:
    """With a head, only its evidence is kept of each cell, which is a hundredth of the size."""
    tiling = reader.backbone.preprocessing
    assert isinstance(tiling, Tiling)
    (height, width), zoom = tiling.tile, tiling.zoom_for(piece.picture.microns_per_pixel)
    kept, places, sums, looks = [], [], [], []
    with open_slide(piece.picture.path) as slide:
        for left, top, across, down in piece.regions:
            pixels = slide.read(zoom, left, top, across, down)
            shares = is_tissue(pixels[::8, ::8]).reshape(down // height, height // 8, across // width, -1).mean((1, 3))
            normalized = tiling.normalized(pixels)
            for row, column in np.argwhere(shares >= LEAST_TISSUE) * tiling.tile:
                window = slice(row, row + height), slice(column, column + width)
                maps = tiling.viewed(reader.engine, np.ascontiguousarray(normalized[window]))
                cells = maps.reshape(-1, maps.shape[3])
                kept.append(head.evidence(cells) if head else cells.astype(np.float16))
                corner = np.array([top + row, left + column]) // tiling.cell
                places.append(np.indices(maps.shape[:3], np.int32)[1:].reshape(2, -1).T + corner.astype(np.int32))
                sums.append(cells.mean(axis=0))
                looks += [look(pixels[window])] if len(kept) % 16 == 1 else []
    if kept:
        write_array(piece.stem.with_suffix(".places"), np.concatenate(places))
        BagFile(piece.stem, [piece.picture]).write([Bag(np.mean(sums, 0), np.mean(looks, 0), np.concatenate(kept))])


def join_pieces(reader: ImageReader, head: PoolingHead | None, pieces: Sequence[Piece], file: BagFile) -> None:
    found = [piece.stem for piece in pieces if BagFile(piece.stem, []).exists]
    bags = [BagFile(stem, file.pictures).read()[0] for stem in found]
    places = [read_array(stem.with_suffix(".places")) for stem in found]
    if not bags:  # no tissue: it is answered as a white tile is, with a warning
        glass = reader.engine(np.full((*reader.backbone.preprocessing.size, 3), 255, np.uint8))[:1, 0]
        cells = head.evidence(glass) if head else glass.astype(np.float16)
        bags, places = [Bag(glass[0], np.zeros(LOOK), cells)], [np.zeros((1, 2), np.int32)]
    sizes = [len(bag.cells) for bag in bags]
    mean, usual = (np.average(each, 0, sizes) for each in ([bag.mean for bag in bags], [bag.look for bag in bags]))
    write_array(file.stem.with_suffix(".places"), np.concatenate(places))
    file.write([Bag(mean, usual, np.concatenate([bag.cells for bag in bags]))])
