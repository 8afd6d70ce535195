"""Every job kind and method, from submission to result, against the library calls that do the same on both cores."""

import io
import warnings
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from typing import Any

import h5py
import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from matplotlib.figure import Figure
from PIL import Image
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest, VotingClassifier
from sklearn.feature_selection import RFECV, SelectKBest, mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC

from benchmarks import generated, microtome
from benchmarks.asking import COLUMNS, TABLE
from benchmarks.gaps import Gap, findings, seconds
from benchmarks.microtome import Microtome
from benchmarks.peers.settings import CORES
from benchmarks.report import Findings, Target

SMALL, TRAINED, LARGE = 500, 4000, 200_000
KERNEL = {"C": 2, "gamma": 0.03}
RESAMPLES, SELECTED_FROM = 200, 5000
CLASSIFIERS: dict[str, tuple[dict[str, Any], Any]] = {
    "logistic": ({"C": 1}, LogisticRegression()),
    **{name: (KERNEL, SVC(**KERNEL)) for name in ("svm", "p-svm", "mmsm-svm", "kcb-svm")},
    "boosting": ({}, LGBMClassifier(n_jobs=1, verbose=-1)),
    "ann": ({}, MLPClassifier((32, 16), max_iter=100)),
    "auto": (
        {},
        VotingClassifier(
            [("a", LogisticRegression()), ("b", SVC(probability=True)), ("c", HistGradientBoostingClassifier())],
            voting="soft",
        ),
    ),
}


def read(rows: int) -> tuple[Any, Any]:
    frame = pl.read_csv(generated.table(rows))
    return frame[COLUMNS].to_numpy(), (frame["outcome"] == "yes").to_numpy()


def intervals(y: Any, p: Any) -> None:
    for rows in np.random.default_rng(0).integers(len(y), size=(RESAMPLES, min(len(y), 20_000))):
        roc_auc_score(y[rows], p[rows])


def draw(plots: int) -> None:
    for _ in range(plots):
        (figure := Figure((7, 4.8), dpi=110, layout="constrained")).subplots().plot(range(20))
        figure.savefig(io.BytesIO())


def nested(estimator: Any, x: Any, y: Any) -> Any:
    """Five outer folds and a last fit, each calibrated on inner folds."""
    model = make_pipeline(StandardScaler(), CalibratedClassifierCV(estimator, cv=3, ensemble=False))
    intervals(y, cross_val_predict(model, x, y, n_jobs=CORES, method="predict_proba")[:, 1])
    return model.fit(x, y)


def training(service: Microtome, rows: int) -> Iterator[Gap]:
    dataset, floors = service.upload("t.csv", generated.table(rows).read_bytes()), {}
    for method, (options, estimator) in CLASSIFIERS.items():
        ours = seconds(
            partial(
                service.train,
                dataset=dataset,
                model=f"{method}-{rows}",
                classifier={"method": method, **options},
                **TABLE,
            )
        )
        if (name := type(estimator).__name__) not in floors:
            floors[name] = seconds(partial(nested, estimator, *read(rows)))
        yield Gap(f"`train`, `{method}`", f"{rows:,} rows", f"`{name}` in nested folds", ours, floors[name])


def tables(service: Microtome, rows: int) -> Iterator[Gap]:
    content, size, (x, y) = generated.table(rows).read_bytes(), f"{rows:,} rows", read(rows)
    uploading, parsing = (
        partial(service.upload, "t.csv", content),
        lambda: pl.read_csv(content).write_parquet(io.BytesIO()),
    )
    yield Gap("Uploading CSV", size, "Polars, to Parquet", seconds(uploading), seconds(parsing))
    dataset, model = uploading(), nested(LogisticRegression(), *read(SMALL))
    sample = scale(x[:SELECTED_FROM]), y[:SELECTED_FROM]

    def stored(values: Any) -> None:
        pl.DataFrame(values).write_parquet(io.BytesIO())

    def reduced(method: Any) -> None:
        with h5py.File(io.BytesIO(), "w") as file:
            file["reduced"] = values = method.fit_transform(scale(x), y)
        stored(values)
        draw(2)

    def cleaned(scores: Callable[[], Any]) -> None:
        pl.DataFrame(scores()).write_csv()
        stored(x)
        draw(1)

    def selected(selector: Any) -> None:
        for steps in ([SVC()], [selector, SVC()]):
            cross_val_predict(make_pipeline(*steps), *sample, n_jobs=CORES)
        stored(selector.fit(*sample).transform(x))
        draw(3)

    def outliers() -> Any:
        return np.c_[
            IsolationForest(n_jobs=CORES).fit(x).score_samples(x), cross_val_predict(model[1].estimator, scale(x), y)
        ]

    scoring, information = {"model": f"logistic-{SMALL}"}, SelectKBest(mutual_info_classif, k=8)
    for kind, request, floor, work in (
        (
            "predict",
            scoring,
            "scikit-learn, to CSV",
            lambda: pl.DataFrame(model.predict_proba(read(rows)[0])).write_csv(),
        ),
        ("evaluate", scoring, "scikit-learn, resampled", lambda: intervals(y, model.predict_proba(x)[:, 1])),
        ("reduce", {"method": "pca", "components": 5}, "`PCA`, files, plots", partial(reduced, PCA(5))),
        ("reduce", {"method": "lda"}, "LDA, files, plots", partial(reduced, LinearDiscriminantAnalysis())),
        ("clean", {"method": "auto"}, "`IsolationForest`, label folds, files, plots", partial(cleaned, outliers)),
        (
            "clean",
            {"method": "pca-srp"},
            "`PCA`, files, plots",
            partial(cleaned, lambda: PCA(1).fit(scale(x.T)).components_.T),
        ),
        (
            "select",
            {"method": "mutual-information"},
            "`SelectKBest` and `SVC` in folds",
            partial(selected, information),
        ),
        *(
            ("select", {"method": name}, "`RFECV` and `SVC` in folds", partial(selected, RFECV(LogisticRegression())))
            for name in ("auto", "gcn")
        ),
    ):
        ours = seconds(
            partial(service.finish, kind, dataset=dataset, **request, **({} if request is scoring else TABLE))
        )
        yield Gap(
            ", ".join(f"`{each}`" for each in (kind, request.get("method")) if each), size, floor, ours, seconds(work)
        )


def images(service: Microtome, count: int) -> Iterator[Gap]:
    """Each job is on a new upload, which is timed with it, so that it finds no cached features."""
    import torch
    from torchvision.models import resnet50

    with zipfile.ZipFile(io.BytesIO(service.call("GET", "/v1/samples/tiles.zip").content)) as sample:
        tiles = [np.asarray(Image.open(sample.open(name))) for name in sample.namelist()[:-1]]
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for number, tile in enumerate(islice(cycle(tiles), count)):
            with archive.open(f"{number // 4 % 2}/case{number // 4}-{number}.png", "w") as file:
                Image.fromarray(np.roll(tile, 11 * (number // len(tiles)), axis=0)).save(file, "PNG")
    network = torch.nn.Sequential(*list(resnet50().children())[:7]).eval()

    def decoded() -> Any:
        with zipfile.ZipFile(content) as files:
            return np.stack([Image.open(files.open(name)) for name in files.namelist()])

    def features() -> Any:
        with torch.inference_mode():
            batches = torch.from_numpy(decoded()).permute(0, 3, 1, 2).float().split(32)
            return torch.cat([network(batch).mean(dim=(2, 3)) for batch in batches]).numpy()

    upload, size = partial(service.upload, "t.zip", content.getvalue(), group_pattern=r"case\d+"), f"{count:,} tiles"
    yield Gap("Uploading images", size, "Pillow", seconds(upload), seconds(decoded))
    one_pass = "One pass of eager torch", seconds(features)
    probe = (
        "Eager torch, and a linear probe in nested folds",
        seconds(lambda: nested(LogisticRegression(), features(), np.arange(count) // 4 % 2)),
    )
    trainings = [("train", {"model": name, "classifier": {"method": name}}) for name in ("dml", "mil", "resnet50")]
    for kind, request in (*trainings, ("predict", {"model": "dml"}), ("clean", {})):
        if count == len(tiles) and kind == "train":
            service.finish(kind, dataset=upload(), **request)  # prepares the backbone
        ours = seconds(lambda kind=kind, request=request: service.finish(kind, dataset=upload(), **request))
        floor, theirs = probe if kind == "train" else one_pass
        yield Gap(f"`{kind}`" + f", `{request.get('model')}`" * (kind == "train"), size, floor, ours, theirs)


def run() -> Findings:
    warnings.simplefilter("ignore")  # the networks of the floor stop before they converge, as ours do
    with microtome.start() as service:
        gaps = [
            *training(service, SMALL),
            *training(service, TRAINED),
            *tables(service, SMALL),
            *tables(service, LARGE),
        ]
        gaps += [*images(service, 64), *images(service, 512)]
    trivial = next(each for each in gaps if each.work == "`predict`")
    return findings(
        "Jobs",
        gaps,
        Target("A trivial job, from submission to result", 1000 * trivial.ours, "at most", 100, "{:.0f} ms"),
    )
