"""Other methods on the model's own outer folds, to show what each of its parts earns."""

from collections.abc import Mapping

from pydantic import BaseModel

from models.arrays import Array, softmax
from models.classifiers.base import Method
from models.evaluation.metrics import headline
from models.shards import Map, Shards
from models.training import Recipe, out_of_fold


class Compared(BaseModel):
    """Uncalibrated, and labelled by the largest probability."""

    name: str
    accuracy: float
    balanced_accuracy: float
    roc_auc: float | None


def compare(methods: Mapping[str, Method], recipe: Recipe, shards: Shards, folds: Array, map: Map) -> list[Compared]:
    if not methods:
        return []
    trials = out_of_fold(recipe, list(methods.values()), shards, folds, map, lambda share: None)
    return [
        Compared(name=name, **headline(shards.y, softmax(scores), recipe.positive))
        for name, scores in zip(methods, trials, strict=True)
    ]
