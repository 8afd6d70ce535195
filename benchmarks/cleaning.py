"""Finding injected rows and flipped labels, against isolation forest and cleanlab. And the PCA-SRP paper's tables."""

import io
import time

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import clinical, microtome
from benchmarks.clinical import LABELS, Table
from benchmarks.report import Findings, Target, table

KINDS = {"uniform": "Uniform in each range", "noisy": "A row plus noise", "mixed": "Values from different rows"}
MOST_ROWS = 10_000
SEED = 100
# Rows kept, and accuracy without and with cleaning, from the paper's tables 5 and 7.
PAPER = {
    "heart.csv": (259, 0.737, 0.818),
    "voice.csv": (786, 0.857, 0.912),
    "wdbc_data.csv": (562, 0.833, 0.865),
    "cancer_patient_data_sets.csv": (499, 0.809, 0.888),
}


def injected(real: Table, kind: str, random: np.random.Generator) -> Table:
    """A tenth more rows, at the end. A column of whole numbers stays so."""
    x, shape = real.x, (len(real.y) // 10, real.x.shape[1])
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    made = {
        "uniform": low + (high - low) * random.random(shape),
        "noisy": (x[random.integers(len(x), size=shape[0])] + np.nanstd(x, axis=0) * random.normal(size=shape)).clip(
            low, high
        ),
        "mixed": np.take_along_axis(x, random.integers(len(x), size=shape), axis=0),
        "paper": random.uniform(0, 100, shape),
    }[kind]
    made = np.where((np.isnan(x) | (x == x.round())).all(axis=0), made.round(), made)
    return Table(np.vstack([x, made]), np.r_[real.y, random.choice(real.y, shape[0])])


def verdicts(service: microtome.Microtome, data: Table) -> pl.DataFrame:
    job = service.finish("clean", dataset=data.upload(service), label="y")
    content = service.call("GET", f"/v1/jobs/{job['id']}/artifacts/rows.csv").content
    return pl.read_csv(io.BytesIO(content), schema_overrides={"score": pl.Float64, "reason": pl.String})


def compare(service: microtome.Microtome, real: Table) -> list[float]:
    """Ours, isolation forest's and cleanlab's for each kind; then ours and cleanlab's for flipped labels."""
    random, classes, rows = np.random.default_rng(SEED), real.y.max() + 1, len(real.y)
    noisy, is_flipped = {kind: injected(real, kind, random) for kind in KINDS}, random.permutation(rows) < rows // 10
    flipped = Table(real.x, np.where(is_flipped, (real.y + random.integers(1, classes, rows)) % classes, real.y))
    inputs = {kind: each.standardized() for kind, each in noisy.items()}
    theirs, found = (
        clinical.ask("cleanlab", "cleanlab_scores", flipped=flipped.standardized(), y=flipped.y, **inputs),
        [],
    )
    for kind, data in noisy.items():
        forest = -IsolationForest(random_state=0).fit(inputs[kind]).score_samples(inputs[kind])
        scores = verdicts(service, data)["score"], forest, theirs[kind]
        found += [roc_auc_score(np.arange(len(data.y)) >= rows, each) for each in scores]
    return found + [
        average_precision_score(is_flipped, each) for each in (verdicts(service, flipped)["score"], theirs["flipped"])
    ]


def untouched(service: microtome.Microtome, real: Table) -> tuple[float, float]:
    """The share of rows removed, duplicates aside, and the most that a class loses over twice the rest's share."""
    rows = verdicts(service, real)
    gone = (~rows["kept"] & ~rows["reason"].fill_null("").str.contains("duplicate")).to_numpy()
    return gone.mean(), max(
        gone[real.y == k].sum() - 2 * gone[real.y != k].mean() * (real.y == k).sum() for k in set(real.y)
    )


def papers_tables(service: microtome.Microtome) -> str:
    rows = []
    for name, (kept, *paper) in PAPER.items():
        real, request = clinical.load(service, name), {"label": "y", "method": "pca-srp"}
        spoilt = injected(real, "paper", np.random.default_rng(SEED)).upload(service)
        ours = service.finish("clean", dataset=spoilt, **request)["result"]["kept"]
        pairs = []
        for method in ("pca-srp", "auto"):
            job = service.finish("clean", dataset=real.upload(service), evaluate=True, **request | {"method": method})
            pairs += [
                job["result"]["evaluation"][way]["random"].values() for way in ("accuracy_as_in_the_paper", "accuracy")
            ]
        rows.append(
            [name, f"{kept}, {ours}", *("{:.3f} to {:.3f}".format(*pair) for pair in (paper, *pairs[:2], pairs[3]))]
        )
    header = [
        "Table",
        "Rows kept: the paper, ours",
        "The paper's accuracy",
        "`pca-srp`, scored its way",
        "`pca-srp`, on every real row",
        "`auto`, on every real row",
    ]
    return f"## PCA-SRP at 0.98 with a tenth more random rows: accuracy without and with it\n\n{table(header, rows)}"


def run() -> Findings:
    with microtome.start() as service:
        tables = {name: clinical.load(service, name) for name in LABELS}
        scores = np.array([compare(service, each.at_most(MOST_ROWS, SEED)) for each in tables.values()])
        removed, uneven = np.array([untouched(service, each) for each in tables.values()]).T
        began = time.perf_counter()
        service.finish("clean", dataset=clinical.upload(service, "cardio_train.csv"), label="cardio")
        ours, cardio = time.perf_counter() - began, tables["cardio_train.csv"]
        theirs = clinical.ask("cleanlab", "cleanlab_seconds", x=cardio.standardized(), y=cardio.y)
        paper = papers_tables(service)
    rows = []
    for title, means in (("All 17", scores.mean(axis=0)), ("The last 9", scores[8:].mean(axis=0))):
        rows += [
            [f"{title}: {kind}", *map("{:.3f}".format, own)]
            for kind, own in zip(KINDS.values(), means[:9].reshape(3, 3), strict=True)
        ]
        rows.append([f"{title}: flipped labels", f"{means[9]:.3f}", "", f"{means[10]:.3f}"])
    areas, (flips, their_flips) = scores.mean(axis=0)[:9].reshape(3, 3), scores.mean(axis=0)[9:]
    section = table(["Tables, and what was injected", "`clean`", "Isolation forest", "cleanlab"], rows)
    timing = f"On cardio_train.csv, the upload and `clean` take {ours:.1f} s, and cleanlab's Datalab {theirs:.1f} s."
    return Findings(
        [f"## Cleaning: mean ROC-AUC, and average precision for labels\n\n{section}\n\n{timing}", paper],
        [
            Target(
                "`clean`, its worst kind of noise against the better peer",
                (areas[:, 0] - areas[:, 1:].max(axis=1)).min(),
                "at least",
                -0.02,
                "{:+.3f}",
            ),
            Target(
                "`clean`, the mean of the kinds against the better peer",
                areas[:, 0].mean() - areas[:, 1:].mean(axis=0).max(),
                "at least",
                0.05,
                "{:+.3f}",
            ),
            Target("`clean`, flipped labels against cleanlab", flips - their_flips, "at least", 0.05, "{:+.3f}"),
            Target("`clean`, rows removed from an untouched table, at worst", removed.max(), "at most", 0.02, "{:.1%}"),
            Target(
                "`clean`, rows that a class loses beyond twice the rest's share, at worst",
                max(0, uneven.max()),
                "at most",
                0,
                "{:.1f}",
            ),
            Target(
                "`clean` on cardio_train.csv, against cleanlab's full check", theirs / ours, "at least", 5, "{:.1f}x"
            ),
        ],
    )
