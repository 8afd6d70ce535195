"""What an image model says about a picture that is blank, or unlike its training tissue."""

from typing import Literal

import numpy as np

from models.arrays import Array
from models.parts import Part
from models.preparation import Prepared
from models.screen import Doubt, Screen
from models.shards import Map, Shard
from models.vision.appearance import HUES, is_blank
from models.vision.bags import Bag

SAMPLE = 4000
MOST_AXES, ROWS_PER_AXIS = 16, 20
MARGIN = 1.5
BLANK = "No tissue was found: the picture is blank."
UNLIKE = "The picture is unlike the tissue that the model was trained on."
UNSCALED = "The model was trained without `microns_per_pixel`, so this slide may be at another scale."


class Usual(Part):
    """Where the training pictures lie. Their features vary widely along a few axes, such as the kind of tissue
    and its stain; what gives a stranger away is how far it lies from the plane of those.
    """

    mean: Array
    gain: Array
    axes: Array
    hues: Array
    """The least and the most of each hue that pass."""
    farthest: float = 0

    @classmethod
    def fit(cls, hues: Array, features: Array) -> "Usual":
        from sklearn.utils.extmath import randomized_svd

        mean, deviation = features.mean(axis=0), features.std(axis=0)
        gain, count = 1 / (deviation + 0.25 * deviation.mean() + 1e-6), min(MOST_AXES, len(features) // ROWS_PER_AXIS)
        axes = randomized_svd((features - mean) * gain, max(1, count), n_iter=1, random_state=0)[2][:count]
        margin = np.maximum(np.ptp(hues, axis=0) / 4, 10)
        usual = cls(mean=mean, gain=gain, axes=axes, hues=np.stack([hues.min(0) - margin, hues.max(0) + margin]))
        return usual.model_copy(update={"farthest": MARGIN * float(np.quantile(usual.distance(features), 0.98))})

    def distance(self, features: Array) -> Array:
        z = (features - self.mean) * self.gain
        distance: Array = np.linalg.norm(z - z @ self.axes.T @ self.axes, axis=-1)
        return distance

    def excludes(self, bag: Bag) -> bool:
        off_colour = (bag.look[HUES] < self.hues[0]) | (bag.look[HUES] > self.hues[1])
        return bool(off_colour.any() or self.distance(bag.mean) > self.farthest)


class ImageScreen(Screen):
    kind: Literal["image-screen"] = "image-screen"
    knows_scale: bool = False
    usual: Usual | None = None
    """Imported weights come with no record of their training pictures."""

    @classmethod
    def fit(cls, knows_scale: bool, rows: Prepared, map: Map) -> "ImageScreen":
        summaries = np.concatenate(list(map(_summaries, rows.shards.sample(SAMPLE, seed=0).parts)))
        return cls(knows_scale=knows_scale, usual=Usual.fit(summaries[:, :2], summaries[:, 2:]))

    def inspect(self, x: Array) -> dict[int, Doubt]:
        doubts = {}
        for row, bag in enumerate(x):
            warnings = [BLANK] if is_blank(bag.look) else [UNLIKE] if self.usual and self.usual.excludes(bag) else []
            if bag.picture and bag.picture.is_slide and not self.knows_scale:
                warnings.append(UNSCALED)
            if warnings:
                doubts[row] = Doubt(warnings, review=True)
        return doubts


def _summaries(shard: Shard) -> Array:
    return np.stack([np.concatenate([bag.look[HUES], bag.mean]) for bag in shard.x])
