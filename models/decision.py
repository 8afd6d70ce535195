"""From a classifier's scores to calibrated probabilities, a label, and the classes that remain plausible."""

import math

import numpy as np

from models.arrays import Array, log_softmax, patients_per_class, softmax
from models.parts import Part

SLOPE_PULL, BIAS_PULL = 1.0, 8.0  # precisions of normal priors on the log slope and on each bias
COVERAGE = 0.9
FEWEST_PATIENTS = 9  # with fewer, no quantile of a class's own can promise 90%


def _softened(y: Array, classes: int) -> Array:
    """Platt's targets for each class, which keep the slope finite when the classes are separable."""
    doubt = 1 / (np.bincount(y, minlength=classes) + 2)[:, None]
    targets: Array = np.where(np.eye(classes), 1 - doubt, doubt / (classes - 1))
    return targets


def prevalence(y: Array, classes: int) -> Array:
    """What calibrated probabilities average to over these rows."""
    shares: Array = np.bincount(y, minlength=classes) @ _softened(y, classes) / len(y)
    return shares


class Calibration(Part):
    """softmax(slope * scores + bias): Platt's scaling, for any number of classes."""

    slope: float
    bias: Array

    @classmethod
    def fit(cls, scores: Array, y: Array, groups: Array, prevalence: Array) -> "Calibration":
        """Many rows of a few patients say little, so the fit is drawn towards what a class-balanced classifier
        should need: a slope of one, and the prevalence as its bias. Each patient counts once against that.
        """
        from scipy.optimize import minimize

        scores, classes = scores.astype(np.float64), scores.shape[1]
        targets, expected = _softened(y, classes)[y], np.r_[0, np.log(prevalence)]
        pull = np.r_[SLOPE_PULL, np.full(classes, BIAS_PULL)] / patients_per_class(y, groups, classes).sum()

        def objective(theta: Array) -> tuple[float, Array]:
            scaled = np.exp(theta[0]) * scores  # the slope stays positive: chance must not turn a model over
            log_p = log_softmax(scaled + theta[1:])
            error = (np.exp(log_p) - targets) / len(y)
            loss = -(targets * log_p).sum() / len(y) + pull @ (theta - expected) ** 2 / 2
            return loss, np.r_[(error * scaled).sum(), error.sum(axis=0)] + pull * (theta - expected)

        bounds = [(-10, 10)] + [(None, None)] * classes
        theta = minimize(objective, expected, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(slope=np.exp(theta[0]), bias=theta[1:])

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
    def fit(cls, probabilities: Array, y: Array, groups: Array, positive: int | None, prevalence: Array) -> "Decision":
        """From out-of-fold probabilities.

        Dividing calibrated probabilities by the prevalence maximises balanced accuracy, and is
        far steadier on a few patients than a search for the best cut.
        """
        classes = probabilities.shape[1]
        patients = patients_per_class(y, groups, classes)
        given = probabilities[np.arange(len(y)), y]
        floors = [_floor(given[y == k] if n >= FEWEST_PATIENTS else given) for k, n in enumerate(patients)]
        return cls(
            positive=positive,
            threshold=prevalence[positive] if classes == 2 else None,
            class_weights=1 / prevalence,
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
