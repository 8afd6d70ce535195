"""Readying a pretrained backbone for a head to be trained on it."""

from collections.abc import Sequence

import numpy as np
from upath import UPath

from models.inputs.images import decode
from models.vision.arithmetic import Arithmetic, pooled
from models.vision.backbone import Backbone
from models.vision.engines import has_gpu
from models.vision.graphs import Graph, float_graph, quantize
from models.vision.intake import ImageIntake
from models.vision.synthetic import synthetic_images

SHORTER_SIDE = 224
CALIBRATION_IMAGES = 24
PROBE_IMAGES = 2


def input_size(aspect: float) -> tuple[int, int]:
    """The whole image is used, in about the shape that the set's images have."""
    longer = 32 * round(SHORTER_SIDE * min(max(aspect, 1 / aspect), 2) / 32)
    return (SHORTER_SIDE, longer) if aspect >= 1 else (longer, SHORTER_SIDE)


def full_precision(backbone: Backbone, cache: UPath) -> ImageIntake:
    probe_images = synthetic_images(PROBE_IMAGES, backbone.preprocessing.size, seed=1)
    full = Arithmetic(precision="f32", graph=float_graph(backbone, cache))
    full = full.recorded(full.engine(backbone, "cpu"), probe_images)
    return ImageIntake(backbone=backbone, probe_images=probe_images, validated=full)


def frozen_intake(backbone: Backbone, precision: str, cache: UPath) -> ImageIntake:
    """int8's ranges come from made-up pictures, so no image that is tested on has a say in them."""
    if precision == "f32" or has_gpu():
        return full_precision(backbone, cache)
    size = backbone.preprocessing.size
    graph = Graph.cached(
        cache,
        f"{backbone.key}-int8",
        lambda: quantize(float_graph(backbone, cache), list(synthetic_images(CALIBRATION_IMAGES, size))),
    )
    probe_images, int8 = (
        synthetic_images(PROBE_IMAGES, size, seed=1),
        Arithmetic(precision="int8", graph=graph),
    )
    int8 = int8.recorded(int8.engine(backbone, "cpu"), probe_images)
    return ImageIntake(backbone=backbone, probe_images=probe_images, validated=int8)


def with_fallback(intake: ImageIntake, images: Sequence[UPath], cache: UPath) -> ImageIntake:
    """Let an int8 model run in f32 too. Most of the difference is a constant, which these images measure."""
    if intake.validated.precision == "f32":
        return intake
    backbone = intake.backbone
    pixels = [backbone.preprocessing.pixels(decode(image.read_bytes())) for image in images]
    full = Arithmetic(precision="f32", graph=float_graph(backbone, cache)).engine(backbone, "cpu")
    shift = np.mean(pooled(intake.validated.engine(backbone, "cpu"), pixels) - pooled(full, pixels), axis=0)
    fallback = Arithmetic(precision="f32", graph=None).recorded(full, intake.probe_images, shift)
    return intake.model_copy(update={"fallback": fallback})
