"""What can be said of a picture from its colours alone."""

import numpy as np

from models.arrays import Array

LOOK = 15
"""The length of a look."""
CONTRAST, HUES = 0, slice(1, 3)
LEAST_CONTRAST = 0.005
SAMPLE = 2500


def thinned(pixels: Array) -> Array:
    """A few thousand of the pixels, as a list."""
    step = max(1, int((pixels.size / 3 / SAMPLE) ** 0.5))
    return pixels[::step, ::step].reshape(-1, 3)


def is_tissue(pixels: Array) -> Array:
    """Glass is a light grey, and what the scanner skipped may be black. Anything else is stained or dark."""
    red, green, blue = np.moveaxis(pixels, -1, 0)
    high, low = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    tissue: Array = ((high - low > 15) | (high < 160)) & (high > 25)
    return tissue


def look(pixels: Array) -> Array:
    """The share of pixels that stand out, two mean hues, and each channel's deviation and three quantiles."""
    channels = np.ascontiguousarray(thinned(pixels).T, dtype=np.float32)
    count = channels.shape[1]
    quantiles = np.sort(channels, axis=1)[:, [count // 10, count // 2, count * 9 // 10]]
    contrast = (np.abs(channels - quantiles[:, 1:2]).max(axis=0) > 20).mean()
    hues = (channels[[0, 2]] - channels[1]).mean(axis=1)
    return np.concatenate([[contrast], hues, channels.std(axis=1), quantiles.ravel()], dtype=np.float32)


def is_blank(look: Array) -> bool:
    return bool(look[CONTRAST] < LEAST_CONTRAST)
