"""The exact support vector machine with a Gaussian kernel, one class against the rest."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from models.arrays import Array
from models.classifiers.base import Classifier, Method
from models.shards import Map, Shards

KERNEL_CELLS = 1 << 18  # a block of kernel values that stays in the processor's cache


class KernelMachine(Classifier):
    kind: Literal["kernel-machine"] = "kernel-machine"
    contains_training_rows: ClassVar[bool] = True
    gamma: float
    vectors: Array
    coefficients: Array
    bias: Array

    @cached_property
    def _expansion(self) -> tuple[Array, Array]:
        """-gamma |x - v|^2 is x . (2 gamma v) - gamma |v|^2 - gamma |x|^2: the terms without x."""
        vectors = self.vectors
        return np.ascontiguousarray(2 * self.gamma * vectors.T), self.gamma * np.vecdot(vectors, vectors)

    def scores(self, x: Array) -> Array:
        step = max(16, KERNEL_CELLS // max(1, len(self.vectors)))
        if len(x) > step:
            return np.concatenate([self.scores(x[start : start + step]) for start in range(0, len(x), step)])
        directions, lengths = self._expansion
        kernel = x.dot(directions)
        kernel -= lengths
        kernel -= self.gamma * np.vecdot(x, x)[:, None]
        scores: Array = np.exp(kernel, out=kernel).dot(self.coefficients)
        scores += self.bias
        return scores


class Svm(Method):
    most_rows: ClassVar[int] = 10_000  # the solver's time grows with the square of the rows

    method: Literal["svm"] = "svm"
    C: float | None = Field(None, gt=0, le=1e6, description="Cost of a margin error. Tuned unless given.")
    gamma: float | None = Field(
        None, gt=0, le=1e6, description="Kernel width, on standardised columns. Tuned unless given."
    )

    def candidates(self, columns: int) -> Sequence["Svm"]:
        gammas = [self.gamma] if self.gamma else [scale / columns for scale in (0.1, 0.6, 3)]
        return [Svm(C=C, gamma=gamma) for gamma in gammas for C in ([self.C] if self.C else [1, 10])]

    def fit(self, shards: Shards, classes: int, seed: int, map: Map) -> KernelMachine:
        from sklearn.svm import SVC

        assert self.gamma
        x, y = shards.collect(map), shards.y
        coefficients, bias = np.zeros((len(x), classes)), np.zeros(classes)
        for label in range(1 if classes == 2 else 0, classes):
            members = y == label
            if members.all() or not members.any():
                bias[label] = 1 if members.any() else -1
                continue
            solver = SVC(C=self.C, gamma=self.gamma, class_weight="balanced").fit(x, members)
            coefficients[solver.support_, label], bias[label] = solver.dual_coef_[0], solver.intercept_[0]
        support = coefficients.any(axis=1)
        return KernelMachine(gamma=self.gamma, vectors=x[support], coefficients=coefficients[support], bias=bias)
