"""How much each part of a picture speaks for a class."""

import imagecodecs
import numpy as np
from PIL import Image

from models.arrays import Array
from models.vision.pooling import PoolingHead
from models.vision.preprocessing import Tiling, Whole
from models.vision.reader import Reading

LARGEST_OVERLAY = 1024
STRONG = 3.0  # log-odds of 95%
# Green to yellow, which no common stain is, and clear where there is no heat.
_LEVELS = np.linspace(0, 1, 256)[:, None]
_PALETTE = np.hstack([(1 - _LEVELS) * [0, 190, 120] + _LEVELS * [255, 240, 0], 160 * _LEVELS**1.5]).astype(np.uint8)


def odds_and_attention(head: PoolingHead, evidence: Array, label: int) -> Array:
    """[2, instances]: each one's own log-odds of the class, and its attention as a multiple of an even share."""
    logits = evidence[:, :, : head.classes]
    odds = logits[:, :, label] - np.logaddexp.reduce(np.delete(logits, label, axis=2), axis=2)
    return np.stack([odds.mean(axis=1), len(evidence) * head.attention(evidence).mean(axis=1)])


def support(odds: Array, attention: Array) -> Array:
    """The log-odds where they speak for the class, times the attention. The cut is soft, which keeps their order."""
    weighted: Array = np.logaddexp(0, odds) * attention
    return weighted


def as_heat(support: Array) -> Array:
    """From 0 to 1. The strongest is 1 only if it is strong, so a picture with nothing to show stays clear."""
    heat: Array = support / max(float(support.max()), STRONG)
    return heat


def grad_cam(head: PoolingHead, cells: Array, label: int) -> Array:
    """Behind average pooling and a linear layer, a class's gradient in every cell is that layer's weights."""
    heat: Array = np.maximum(cells @ head.weights[:, :, label].sum(axis=1), 0)
    return heat / max(float(heat.max()), 1e-30)


def picture_heat(head: PoolingHead, preprocessing: Whole | Tiling, reading: Reading, label: int) -> Array:
    """A grid from 0 to 1 over the whole picture. What a crop hid from the network is 0."""
    views, rows, columns, channels = reading.grid.shape
    if isinstance(preprocessing, Tiling):
        found = odds_and_attention(head, head.evidence_of(reading.bag), label)
        return as_heat(support(*map(smoothed, found.reshape(2, views, rows, columns).mean(axis=1))))
    heat = grad_cam(head, reading.grid.mean(axis=0).reshape(-1, channels), label).reshape(rows, columns)
    down, across = preprocessing.window(reading.pixels)
    whole = np.zeros(reading.pixels.shape[:2], np.float32)
    height, width = whole[down, across].shape
    if (height, width) == whole.shape:
        return heat
    whole[down, across] = resized(heat, height, width)
    return resized(whole, round(rows * whole.shape[0] / height), round(columns * whole.shape[1] / width))


def smoothed(grid: Array) -> Array:
    """One cell alone is noisy, and tissue is seldom only one cell wide."""
    for _ in range(2):
        padded = np.concatenate([grid[:1], grid, grid[-1:]])
        grid = ((padded[:-2] + padded[2:]) / 4 + grid / 2).T
    return grid


def resized(grid: Array, height: int, width: int) -> Array:
    return np.asarray(Image.fromarray(grid.astype(np.float32)).resize((width, height), Image.Resampling.BILINEAR))


def overlay(pixels: Array, heat: Array, aspect: float, longest: int = LARGEST_OVERLAY) -> Image.Image:
    width = min(pixels.shape[1], longest, max(1, round(longest * aspect)))
    size = width, max(1, round(width / aspect))
    picture = Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)
    colours = Image.fromarray((255 * heat).astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)
    colours.putpalette(_PALETTE.tobytes(), "RGBA")
    colours = colours.convert("RGBA")
    picture.paste(colours, mask=colours)
    return picture


def as_png(picture: Image.Image, level: int = 0) -> bytes:
    """Tissue hardly compresses, and trying takes longer than the rest of an explanation."""
    return bytes(imagecodecs.png_encode(np.asarray(picture), level=level, filter=imagecodecs.PNG.FILTER.NONE))
