"""What a lab would do with BreakHis in plain torchvision: a linear probe, or fine-tuning."""

import csv
import io
import time
import zipfile
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torchvision import transforms

from benchmarks import microtome
from benchmarks.finetune import pretrained_resnet50
from benchmarks.paths import BREAKHIS
from benchmarks.peers.resnet import decode
from benchmarks.report import Findings, table

EPOCHS = 5
BATCH = 16
AUGMENT = transforms.Compose(
    [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)

Rows = Sequence[dict[str, str]]


def read(rows: Rows) -> list[bytes]:
    with zipfile.ZipFile(BREAKHIS) as archive:
        return [archive.read(row["file"]) for row in rows]


def outputs(network: torch.nn.Module, files: list[bytes]) -> torch.Tensor:
    with torch.inference_mode():
        return torch.cat(
            [network.eval()(decode(files[start : start + BATCH])) for start in range(0, len(files), BATCH)]
        )


def scored(truth: np.ndarray, malignant: np.ndarray) -> tuple[float, float]:
    return float(((malignant >= 0.5) == truth).mean()), float(roc_auc_score(truth, malignant))


def split(rows: Rows) -> tuple[np.ndarray, list[np.ndarray]]:
    """From a training job's `predictions.csv`: the truth, and each fold's rows."""
    folds = np.array([row["fold"] for row in rows])
    return np.array([row["truth"] == "malignant" for row in rows]), [folds == fold for fold in np.unique(folds)]


def linear_probe(splits: Sequence[Rows]) -> list[float]:
    """The mean accuracy and ROC-AUC on the folds that Microtome used."""
    network, found = pretrained_resnet50(2), []
    network.fc = torch.nn.Identity()
    features = outputs(network, read(splits[0])).numpy()
    for truth, folds in map(split, splits):
        malignant = np.empty(len(truth))
        for test in folds:
            probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(
                features[~test], truth[~test]
            )
            malignant[test] = probe.predict_proba(features[test])[:, 1]
        found.append(scored(truth, malignant))
    return list(np.mean(found, axis=0))


def fine_tuned(files: Sequence[bytes], truth: np.ndarray) -> torch.nn.Module:
    """The usual recipe: every layer, random crops and flips, SGD with momentum."""
    torch.manual_seed(0)
    network, labels = pretrained_resnet50(2), torch.tensor(truth).long()
    optimizer = torch.optim.SGD(network.parameters(), lr=1e-3, momentum=0.9)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(files)).split(BATCH):
            images = torch.stack([AUGMENT(Image.open(io.BytesIO(files[row]))) for row in batch])
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(images), labels[batch]).backward()
            optimizer.step()
    return network


def seconds_to_fine_tune() -> float:
    with zipfile.ZipFile(BREAKHIS) as archive:
        rows = list(csv.DictReader(io.StringIO(archive.read("labels.csv").decode())))
    files, started = read(rows), time.perf_counter()
    fine_tuned(files, np.array([row["label"] == "malignant" for row in rows]))
    return time.perf_counter() - started


def run() -> Findings:
    with microtome.start() as service:
        job = service.train(dataset=service.upload(BREAKHIS.name, BREAKHIS.read_bytes()), model="breakhis")
        rows = service.predictions(job)
    files, (truth, folds), malignant = np.array(read(rows), dtype=object), split(rows), np.empty(len(rows))
    for test in folds:
        network = fine_tuned(files[~test], truth[~test])
        malignant[test] = outputs(network, list(files[test])).softmax(dim=1)[:, 1].numpy()
    metrics = job["result"]["metrics"]
    results = {
        "`dml`, as served": (metrics["accuracy"], metrics["roc_auc"]),
        "Fine-tuned ResNet-50": scored(truth, malignant),
    }
    lines = ([name, *(f"{each:.3f}" for each in figures)] for name, figures in results.items())
    return Findings(
        [f"## BreakHis by patient, the folds of seed 0\n\n{table(['Method', 'Accuracy', 'ROC-AUC'], lines)}"], []
    )
