"""What is asked of every server, and the answers that the reference models give."""

import json
import logging
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np
from safetensors import safe_open
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.finetune import finetune
from benchmarks.paths import PNGS, RESNET, SVM
from benchmarks.peers import resnet, svm

TABLE = load_breast_cancer()
MANY = 10_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    model: str
    """The module of `benchmarks.peers` that holds the reference model."""
    classes: list[str]
    inputs: list[Any]
    expected: list[list[float]]
    clients: int
    warm_up_seconds: int
    trial_seconds: int
    round_seconds: int


def table_workloads() -> tuple[Workload, Workload, Workload]:
    """Single rows from many clients and from one, and many rows from one."""
    pipeline = make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC(), ensemble=False))
    joblib.dump(pipeline.fit(TABLE.data, TABLE.target), SVM)
    rows = TABLE.data[::18].tolist()
    busy = Workload(
        name="rows",
        title=f"One-row SVM requests, {len(TABLE.feature_names)} columns",
        model="svm",
        classes=TABLE.target_names.tolist(),
        inputs=[[row] for row in rows],
        expected=svm.Model().predict(rows),
        clients=16,
        warm_up_seconds=1,
        trial_seconds=2,
        round_seconds=4,
    )
    lone, many = (
        replace(busy, name="lone rows", clients=1, trial_seconds=1, round_seconds=2),
        np.resize(TABLE.data, (MANY, len(rows[0]))),
    )
    title = f"SVM requests of {MANY:,} rows"
    return (
        busy,
        lone,
        replace(
            lone, name="many rows", title=title, inputs=[many.tolist()], expected=busy.expected[:1], round_seconds=4
        ),
    )


def image_workload() -> Workload:
    pngs = [path.read_bytes() for path in sorted(PNGS.iterdir())]
    if not RESNET.exists():
        logger.info("Fine-tuning ResNet-50, once: this takes a few minutes")
        finetune()
    with safe_open(RESNET, "pt") as weights:
        metadata = weights.metadata()
    return Workload(
        name="images",
        title=f"PNG requests to a ResNet-50 fine-tuned on Kather ({metadata['accuracy']} on unseen tiles)",
        model="resnet",
        classes=json.loads(metadata["classes"]),
        inputs=pngs,
        expected=resnet.Model().predict(pngs),
        clients=16,
        warm_up_seconds=1,
        trial_seconds=4,
        round_seconds=7,
    )
