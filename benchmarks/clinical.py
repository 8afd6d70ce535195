"""The public tables, as plain numbers that Microtome and its peers both get."""

import io
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.microtome import Microtome
from benchmarks.paths import DATA, ROOT
from benchmarks.peers.launch import install

# One file of each table. The cleaning and selection constants were chosen on the first eight, and checked on the rest.
LABELS = {
    "diabetes.csv": "Outcome",
    "heart.csv": "target",
    "kidney_disease.csv": "classification",
    "wdbc_data.csv": "diagnosis",
    "voice.csv": "label",
    "ThoraricSurgery.csv": "Risk1Yr",
    "framingham.csv": "TenYearCHD",
    "dermatology.arff": "class",
    "cancer_patient_data_sets.csv": "Level",
    "survey_lung_cancer.csv": "LUNG_CANCER",
    "parkinsons.csv": "status",
    "risk_factors_cervical_cancer.csv": "Biopsy",
    "hypothyroid.arff": "Class",
    "eeg-eye-state.csv": "class",
    "cardio_train.csv": "cardio",
    "colon.arff": "class",
    "lung-cancer.data": "column_1",
}
LIBRARIES = {
    "cleanlab": ["cleanlab[datalab]==2.9.0"],
    "intelex": ["scikit-learn-intelex==2026.2.0"],
    "autogluon": ["autogluon.tabular[lightgbm,catboost,xgboost,fastai]==1.6.3"],
}


@dataclass(frozen=True)
class Table:
    x: np.ndarray
    """A category is its code."""
    y: np.ndarray

    def take(self, rows: np.ndarray) -> "Table":
        return Table(self.x[rows], self.y[rows])

    def at_most(self, rows: int, seed: int) -> "Table":
        return self.take(np.random.default_rng(seed).permutation(len(self.y))[:rows])

    def standardized(self, by: "Table | None" = None) -> np.ndarray:
        known = np.ma.masked_invalid((by or self).x)
        return np.nan_to_num((self.x - known.mean(axis=0).filled(0)) / (known.std(axis=0).filled(0) + 1e-12))

    def upload(self, service: Microtome) -> str:
        """Its columns are `x0`, `x1`, ... and `y`."""
        frame = pl.DataFrame(self.x, [f"x{place}" for place in range(self.x.shape[1])], orient="row").fill_nan(None)
        return service.upload("table.csv", frame.with_columns(y=self.y).write_csv().encode())


def upload(service: Microtome, name: str) -> str:
    return service.upload(name, (DATA / "tables" / name).read_bytes())


def features(service: Microtome, dataset: str, label: str) -> tuple[pl.DataFrame, pl.Series]:
    """As Microtome read them, with each category in one spelling."""
    columns = service.call("GET", f"/v1/datasets/{dataset}").json()
    frame = pl.read_parquet(io.BytesIO(service.call("GET", f"/v1/datasets/{dataset}/data?format=parquet").content))
    frame = frame.with_columns(pl.col(pl.String).str.to_lowercase().replace("?", None))
    usable = [
        each["name"]
        for each in columns["columns"]
        if each["type"] in ("number", "category") and each["missing"] < len(frame)
    ]
    return pl.DataFrame([frame[name] for name in usable if name != label]), frame[label]


def load(service: Microtome, name: str) -> Table:
    frame, labels = features(service, upload(service, name), LABELS[name])
    x = frame.with_columns(pl.col(pl.String).rank("dense") - 1).cast(pl.Float64).to_numpy()
    return Table(x, labels.rank("dense").to_numpy().astype(int) - 1)


def ask(library: str, function: str, **arguments: Any) -> Any:
    """Runs a function of `benchmarks.peers.libraries` in that library's own environment. Arrays go as files."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "in.npz"), **arguments)
        command = [install(library, LIBRARIES[library]) / "python", ROOT / "benchmarks/peers/libraries.py", function]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{library} failed:\n{done.stderr[-3000:]}")
        return json.loads(Path(folder, "out.json").read_text())
