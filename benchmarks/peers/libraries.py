"""Peer libraries, each run in its own environment: arrays come in `in.npz`, and the answer goes in `out.json`."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np


def _probabilities(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    return cross_val_predict(LogisticRegression(max_iter=1000), x, y, cv=5, method="predict_proba")


def cleanlab_scores(flipped: np.ndarray, y: np.ndarray, **noisy: np.ndarray) -> dict[str, list[float]]:
    """Higher is more suspect."""
    from cleanlab.outlier import OutOfDistribution
    from cleanlab.rank import get_label_quality_scores

    scores = {kind: OutOfDistribution().fit_score(features=x, verbose=False) for kind, x in noisy.items()}
    scores["flipped"] = get_label_quality_scores(y, _probabilities(flipped, y))
    return {kind: (-each).tolist() for kind, each in scores.items()}


def cleanlab_seconds(x: np.ndarray, y: np.ndarray) -> float:
    from cleanlab import Datalab

    began = time.perf_counter()
    Datalab({"y": y}, label_name="y").find_issues(features=x, pred_probs=_probabilities(x, y))
    return time.perf_counter() - began


def intelex_svm(x: np.ndarray, y: np.ndarray, new: np.ndarray, C: float, gamma: float) -> tuple[float, list[int]]:
    from sklearnex.svm import SVC

    began = time.perf_counter()
    model = SVC(C=float(C), gamma=float(gamma)).fit(x, y)
    return time.perf_counter() - began, model.predict(new).tolist()


def autogluon_folds(table: np.ndarray, folds: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    """`table` names a Parquet file with the column `y`. Gives out-of-fold probabilities, and each fold's time."""
    import pandas as pd
    from autogluon.tabular import TabularPredictor

    frame, probabilities, seconds = pd.read_parquet(str(table)), np.zeros((len(folds), int(classes))), []
    for fold in np.unique(folds):
        began = time.perf_counter()
        predictor = TabularPredictor("y", "binary" if classes == 2 else "multiclass", verbosity=0).fit(
            frame[folds != fold]
        )
        found = predictor.predict_proba(frame[folds == fold].drop(columns="y"))
        probabilities[folds == fold] = found.reindex(columns=range(int(classes)), fill_value=0)
        seconds.append(time.perf_counter() - began)
    return {"probabilities": probabilities.tolist(), "seconds": seconds}


if __name__ == "__main__":
    Path("out.json").write_text(json.dumps(globals()[sys.argv[1]](**np.load("in.npz"))))
