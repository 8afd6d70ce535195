"""A scored slide's heat map, and its regions as GeoJSON that QuPath opens."""

import math
from typing import Any

import numpy as np
import orjson
import shapely
from scipy import ndimage

from models.arrays import Array
from models.explanation.heatmap import as_heat, as_png, odds_and_attention, overlay, smoothed, support
from models.files import read_array
from models.inputs.slides import open_slide
from models.vision.bags import BagFile
from models.vision.pooling import PoolingHead
from models.vision.preprocessing import Tiling

LONGEST_SIDE = 2048
LEAST_SUPPORT = 1.3  # log-odds of 1, at an even share of attention
MOST_REGIONS = 2000
COLOUR = [255, 200, 0]


def map_slide(head: PoolingHead, tiling: Tiling, file: BagFile, label: int, name: str) -> tuple[bytes, bytes]:
    """The overlay as PNG, and the regions that speak for the class, in pixels of the full-size slide."""
    [bag], [picture] = file.read(), file.pictures
    cell = tiling.cell / tiling.zoom_for(picture.microns_per_pixel)
    with open_slide(picture.path) as slide:
        pixels, width, height = slide.overview(LONGEST_SIDE), slide.width, slide.height
    places, found = read_array(file.stem.with_suffix(".places")), odds_and_attention(head, head.evidence_of(bag), label)
    heat = support(*(_grid(places, each, height / cell, width / cell) for each in found))
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shapely.clip_by_rect(outline, 0, 0, width, height)),
            "properties": {
                "objectType": "annotation",
                "classification": {"name": name, "color": COLOUR},
                "measurements": {"Mean support": mean},
            },
        }
        for outline, mean in _regions(heat, cell)
    ]
    collection = orjson.dumps({"type": "FeatureCollection", "features": features})
    return as_png(overlay(pixels, as_heat(heat), width / height, LONGEST_SIDE), level=3), collection


def _grid(places: Array, heat: Array, rows: float, columns: float) -> Array:
    shape = max(1, math.ceil(rows - 0.5)), max(1, math.ceil(columns - 0.5))
    inside = (places < shape).all(axis=1)
    flat = np.ravel_multi_index(tuple(places[inside].T), shape)
    totals, counts = (np.bincount(flat, each, math.prod(shape)).reshape(shape) for each in (heat[inside], None))
    grid: Array = np.where(counts, smoothed(totals) / np.maximum(smoothed(counts), 1e-9), 0)
    return grid


def _regions(heat: Array, cell: float) -> list[tuple[Any, float]]:
    """The largest connected areas of heat, each as one polygon with its holes."""
    regions, _ = ndimage.label(heat >= LEAST_SUPPORT)
    sizes, windows, found = np.bincount(regions.ravel())[1:], ndimage.find_objects(regions), []
    for number in np.argsort(-sizes, kind="stable")[:MOST_REGIONS]:
        down, across = windows[number]
        inside = regions[down, across] == number + 1
        rows, edges = np.nonzero(np.diff(inside, axis=1, prepend=False, append=False))
        tops, (lefts, rights) = rows[::2] + down.start, edges.reshape(-1, 2).T + across.start
        outline = shapely.simplify(shapely.union_all(shapely.box(lefts, tops, rights, tops + 1)), 0)
        found.append(
            (shapely.transform(outline, lambda points: points * cell), float(heat[down, across][inside].mean()))
        )
    return found
