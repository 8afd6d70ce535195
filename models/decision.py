"""From a classifier's scores to calibrated probabilities, a label, and the classes that remain plausible."""

import math

import numpy as np

from models.arrays import Array, log_softmax, patients_per_class, softmax
from models.parts import Part

COVERAGE = 0.9
FEWEST_PATIENTS = 9  # with fewer, no quantile of a class's own can promise 90%


class Calibration(Part):
    """softmax(slope * scores + bias): Platt's scaling, for any number of classes."""

    slope: float
    bias: Array

    @classmethod
    def fit(cls, scores: Array, y: Array) -> "Calibration":
        from scipy.optimize import minimize

        scores, classes = scores.astype(np.float64), scores.shape[1]
        # Platt's softened targets keep the slope finite when the classes are separable.
        doubt = 1 / (np.bincount(y)[y] + 2)
        targets = np.repeat(doubt[:, None] / (classes - 1), classes, axis=1)
        targets[np.arange(len(y)), y] = 1 - doubt

        def objective(theta: Array) -> tuple[float, Array]:
            log_p = log_softmax(theta[0] * scores + theta[1:])
            error = (np.exp(log_p) - targets) / len(y)
            return -(targets * log_p).sum() / len(y), np.r_[(error * scores).sum(), error.sum(axis=0)]

        # The slope stays positive: chance must not turn a model upside down.
        bounds = [(1e-2, None)] + [(None, None)] * classes
        theta = minimize(objective, np.r_[1, np.zeros(classes)], jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(slope=theta[0], bias=theta[1:])

    def apply(self, scores: Array) -> Array:
        return softmax(self.slope * scores + self.bias)

    def loss(self, scores: Array, y: Array) -> float:
        return float(-log_softmax(self.slope * scores + self.bias)[np.arange(len(y)), y].mean())


class Decision(Part):
    positive: int | None
    threshold: float | None
    """With two classes: the positive class's probability from which it is the label."""
    class_weights: Array
    """With more: the label has the largest probability times its weight."""
    floors: Array | None
    """The probability from which each class is plausible."""

    @classmethod
    def fit(cls, probabilities: Array, y: Array, groups: Array, positive: int | None) -> "Decision":
        """From out-of-fold probabilities.

        Dividing calibrated probabilities by their mean, the prevalence, maximises balanced accuracy, and is
        far steadier on a few patients than a search for the best cut.
        """
        classes, prevalence = probabilities.shape[1], probabilities.mean(axis=0)
        patients = patients_per_class(y, groups, classes)
        given = probabilities[np.arange(len(y)), y]
        floors = [_floor(given[y == k] if n >= FEWEST_PATIENTS else given) for k, n in enumerate(patients)]
        return cls(
            positive=positive,
            threshold=prevalence[positive] if classes == 2 else None,
            class_weights=(patients > 0) / prevalence,
            floors=np.array(floors),
        )

    @classmethod
    def plain(cls, classes: int, positive: int | None) -> "Decision":
        """The likeliest class, for a model that was not validated here."""
        threshold = 0.5 if classes == 2 else None
        return cls(positive=positive, threshold=threshold, class_weights=np.ones(classes), floors=None)

    def labels(self, probabilities: Array) -> Array:
        labels: Array
        if self.threshold is None:
            labels = (probabilities * self.class_weights).argmax(axis=1)
        elif self.positive == 1:
            labels = (probabilities[:, 1] >= self.threshold).view(np.uint8)
        else:
            labels = (probabilities[:, 0] < self.threshold).view(np.uint8)
        return labels


def _floor(given: Array) -> float:
    """The split-conformal quantile of the probabilities that the true classes were given."""
    covered = math.ceil(COVERAGE * (len(given) + 1) - 1e-9)
    return float(np.sort(given)[max(0, len(given) - covered)])
