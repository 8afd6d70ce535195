"""Decoding an image file into the picture that a viewer shows."""

import io
import struct
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from models.errors import InputError

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"})
MOST_PIXELS = 64_000_000
_TOO_LARGE = f"The image has over {MOST_PIXELS // 1_000_000} million pixels, the limit."


def decode(content: bytes) -> Image.Image:
    """8-bit RGB, the right way up, on white where it is transparent."""
    try:
        image: Any = Image.open(io.BytesIO(content), formats=FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise InputError(_TOO_LARGE)
        if image.format == "PNG" and image.tile[0].args == "RGB" and not image.info.keys() & {"transparency", "exif"}:
            return Image.fromarray(imagecodecs.spng_decode(content))  # a quarter faster than Pillow
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            image = _to_eight_bits(image)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        picture: Image.Image = image if image.mode == "RGB" else image.convert("RGB")
        return picture
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise InputError("The file is not an image in PNG, JPEG, TIFF, BMP or WebP.") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, IndexError, struct.error, imagecodecs.SpngError):
        raise InputError("The image is damaged or cut short.") from None


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Cameras put 10, 12 or 14 bits in a 16-bit file, so white is the least such depth that holds the data."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0).clip(min=0)
    highest = float(values.max())
    depths = [0, 8, 10, 12, 14, 16] if image.mode == "F" else [8, 10, 12, 14, 16]
    white = next((top for top in (max(1, 2**bits - 1) for bits in depths) if highest <= top), highest)
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))
