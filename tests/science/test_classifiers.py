"""The contract that every table classifier keeps, and each one's agreement with scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from upath import UPath

from models import checkpoint
from models.arrays import softmax
from models.classifiers.logistic import Logistic
from models.classifiers.svm import Svm
from tests.science.conftest import CHOICES, blobs


@pytest.fixture(params=[each for each in CHOICES if each.takes == "table"])
def choice(request):
    return request.param()


@pytest.mark.parametrize("classes", [2, 3])
def test_it_learns_and_its_checkpoint_answers_the_same(choice, classes, validated, tmp_path):
    found = validated(choice, *blobs(150, classes))
    x, y = blobs(300, classes, seed=1)
    predictions = found.pipeline.predict(x)
    assert (predictions.labels == y).mean() > 0.9
    np.testing.assert_allclose(predictions.probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(found.pipeline.predict(x[7:8]).probabilities[0], predictions.probabilities[7])

    checkpoint.save(checkpoint.Checkpoint.of(found.pipeline), path := UPath(tmp_path, "model.zip"))
    np.testing.assert_array_equal(checkpoint.load(path).pipeline.predict(x).probabilities, predictions.probabilities)


def test_sharding_does_not_change_it(choice, validated):
    x, y = blobs(120, 2, spread=1.5)
    whole, split = (validated(choice, x, y, parts=parts).predictions.probabilities for parts in (1, 4))
    np.testing.assert_allclose(whole, split, atol=5e-3)


def test_a_class_of_two_rows_and_a_constant_column_give_sound_answers(choice, validated):
    x, y = blobs(60, 2)
    x[:, -1], y[:2] = 5, 2
    predictions = validated(choice, x, y).predictions
    assert np.isfinite(predictions.probabilities).all()
    assert (predictions.labels == y).mean() > 0.5


def test_the_svm_is_scikit_learns(sharded):
    x, y = blobs(3000, 2, spread=1)
    ours = Svm(C=2, gamma=0.2).fit(sharded(x[:200], y[:200]), 2, 0, map).scores(x)
    theirs = SVC(C=2, gamma=0.2, class_weight="balanced").fit(x[:200], y[:200]).decision_function(x)
    np.testing.assert_allclose(ours[:, 1] - ours[:, 0], theirs, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_logistic_regression_is_scikit_learns(classes, sharded):
    x, y = blobs(200, classes, spread=1)
    y[:40] = 0
    ours = softmax(Logistic(C=0.1).fit(sharded(x, y, parts=3), classes, 0, map).scores(x))
    theirs = LogisticRegression(C=0.1, class_weight="balanced", tol=1e-8).fit(x, y).predict_proba(x)
    np.testing.assert_allclose(ours, theirs, atol=2e-3)
