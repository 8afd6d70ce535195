"""The head of every image model, as it is served: one or two peers that pool a bag's instances."""

from typing import Literal

import numpy as np

from models.arrays import Array, log_softmax
from models.classifiers.base import Classifier
from models.vision.bags import Bag

Pooling = Literal["attention", "mean", "max"]
BLOCK = 4096


class PoolingHead(Classifier):
    """Each instance gets a logit per class, and the bag's logits are their weighted mean, or their maximum.

    With attention, each of several views weighs the instances by a softmax, and the views are averaged.
    The peers' probabilities are averaged in turn.
    """

    kind: Literal["pooling"] = "pooling"
    pooling: Pooling
    weights: Array
    """[channels, peers, classes + hidden units of the attention]"""
    bias: Array
    views: Array
    """[peers, hidden units, views]; empty without attention."""

    @classmethod
    def linear(cls, weights: Array, bias: Array) -> "PoolingHead":
        return cls(pooling="mean", weights=weights, bias=bias, views=np.zeros((len(bias), 0, 0), np.float32))

    @property
    def classes(self) -> int:
        return int(self.bias.shape[1] - self.views.shape[1])

    def evidence(self, cells: Array) -> Array:
        """[instances, peers, classes + views]: the class logits, then the attention logits."""
        if len(cells) > BLOCK:
            return np.concatenate(
                [self.evidence(cells[start : start + BLOCK]) for start in range(0, len(cells), BLOCK)]
            )
        flat = cells.astype(np.float32, copy=False) @ self.weights.reshape(len(self.weights), -1)
        logits, hidden = np.split(flat.reshape(-1, *self.bias.shape) + self.bias, [self.classes], axis=2)
        return np.concatenate([logits, (np.tanh(hidden).swapaxes(0, 1) @ self.views).swapaxes(0, 1)], axis=2)

    def evidence_of(self, bag: Bag) -> Array:
        return bag.cells if bag.is_evidence else self.evidence(bag.cells)

    def attention(self, evidence: Array) -> Array:
        """[instances, peers], each peer's summing to one."""
        if self.pooling != "attention":
            return np.full(evidence.shape[:2], 1 / len(evidence))
        logits = evidence[:, :, self.classes :]
        odds = np.exp(logits - logits.max(axis=0))
        weights: Array = (odds / odds.sum(axis=0, dtype=np.float64)).mean(axis=2)
        return weights

    def _pool(self, evidence: Array) -> Array:
        logits = evidence[:, :, : self.classes]
        if self.pooling == "max":
            return np.asarray(logits.max(axis=0), np.float64)
        return np.asarray(np.einsum("np,npk->pk", self.attention(evidence), logits))

    def scores(self, x: Array) -> Array:
        return np.stack([np.logaddexp.reduce(log_softmax(self._pool(self.evidence_of(bag)))) for bag in x])


def side_by_side(weights: Array) -> Array:
    """From [peers, channels, outputs] to a head in which each peer sees only the channels of its own network."""
    peers, channels, outputs = weights.shape
    spread: Array = weights[:, :, None, :] * np.eye(peers, dtype=weights.dtype)[:, None, :, None]
    return spread.reshape(peers * channels, peers, outputs)
