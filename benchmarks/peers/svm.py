"""The table model as the peers serve it: a fitted scikit-learn pipeline."""

import joblib
import numpy as np

from benchmarks.paths import SVM


class Model:
    def __init__(self) -> None:
        self.pipeline = joblib.load(SVM)

    def predict(self, rows: list[list[float]]) -> list[list[float]]:
        probabilities: list[list[float]] = self.pipeline.predict_proba(np.asarray(rows)).tolist()
        return probabilities
