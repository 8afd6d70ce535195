"""Selection among useless columns, against scikit-learn's. And the fusion GCN paper's table."""

import time
from collections.abc import Callable

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import RFE, mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.svm import SVC

from benchmarks import clinical, microtome
from benchmarks.clinical import LABELS, Table
from benchmarks.report import Findings, Target, table

# Padded, these two would have over four columns for each row, and nothing can tell their useless ones.
TABLES = [name for name in LABELS if name not in ("colon.arff", "lung-cancer.data")]
MOST_ROWS = 4000
SEED = 100
OURS = ("gcn", "auto", "mutual-information")
PEERS: dict[str, Callable[[np.ndarray, np.ndarray, int], np.ndarray]] = {
    "scikit-learn mutual information": lambda x, y, keep: -mutual_info_classif(x, y, random_state=0),
    "scikit-learn recursive elimination": lambda x, y, keep: (
        RFE(LogisticRegression(max_iter=1000), n_features_to_select=keep).fit(x, y).ranking_
    ),
    "scikit-learn extra trees": lambda x, y, keep: (
        -ExtraTreesClassifier(200, random_state=0).fit(x, y).feature_importances_
    ),
}
PAPER = {"diabetes.csv": (0.74, 0.75), "kidney_disease.csv": (0.99, 0.99), "heart.csv": (0.81, 0.80)}


def compare(service: microtome.Microtome, real: Table) -> np.ndarray:
    """For each method, the share of useless columns kept and an SVM's accuracy on the kept ones, over three folds."""
    random, width = np.random.default_rng(SEED), real.x.shape[1]
    order, keep, found = random.permutation(4 * width), round(width / 3), []
    padded = Table(np.hstack([real.x, *(random.permuted(real.x, axis=0) for _ in range(3))])[:, order], real.y)
    for rows in KFold(3, shuffle=True, random_state=SEED).split(padded.x):
        training, test = map(padded.take, rows)
        is_testable = np.bincount(training.y)[training.y] > 1
        x, new, dataset = (
            training.standardized(),
            test.standardized(training),
            training.take(is_testable).upload(service),
        )
        results = (
            service.finish("select", dataset=dataset, label="y", method=method, keep=keep)["result"] for method in OURS
        )
        chosen = [[int(name[1:]) for name in result["selected"]] for result in results]
        chosen += [rank(x, training.y, keep).argsort(kind="stable")[:keep] for rank in PEERS.values()]
        found.append(
            [
                ((order[own] >= width).mean(), SVC().fit(x[:, own], training.y).score(new[:, own], test.y))
                for own in chosen
            ]
        )
    return np.mean(found, axis=0)


def run() -> Findings:
    with microtome.start() as service:
        found = np.array([compare(service, clinical.load(service, name).at_most(MOST_ROWS, SEED)) for name in TABLES])
        paper, seconds = [], []
        for name, theirs in PAPER.items():
            result = service.finish("select", dataset=clinical.upload(service, name), label=LABELS[name], method="gcn")[
                "result"
            ]
            ours = "{:.2f} to {:.2f}".format(*(result[when]["accuracy"] for when in ("before", "after")))
            paper.append(
                [
                    name,
                    "{:.2f} to {:.2f}".format(*theirs),
                    ours,
                    f"{len(result['selected'])} of {len(result['ranking'])}",
                ]
            )
        for method in OURS:
            began = time.perf_counter()
            service.finish("select", dataset=clinical.upload(service, "colon.arff"), label="class", method=method)
            seconds.append(time.perf_counter() - began)
    names, means = [*(f"`{method}`" for method in OURS), *PEERS], found.mean(axis=0)
    rows = [
        [name, *(f"{useless:.1%}, {accuracy:.3f}" for useless, accuracy in pairs)]
        for name, *pairs in zip(names, means, found[8:].mean(axis=0), np.median(found, axis=0), strict=True)
    ]
    each = ", ".join(f"{name} {share:.0%}" for name, share in zip(TABLES, found[:, 0, 0], strict=True) if share > 0.03)
    return Findings(
        [
            "## Selection among three shuffled copies of each column: useless columns kept, and accuracy\n\n"
            + table(["Method", f"Mean of {len(TABLES)} tables", "Mean of the last 7", "Median"], rows)
            + f"\n\n`gcn` keeps over 3% in: {each or 'none'}.",
            f"## `gcn`: accuracy before and after\n\n{table(['Table', 'The paper', 'Ours', 'Columns kept'], paper)}",
        ],
        [
            Target("`gcn`, useless columns kept", means[0, 0], "at most", 0.03, "{:.1%}"),
            Target(
                "`gcn`, accuracy against mutual information and elimination",
                means[0, 1] - means[2:5, 1].max(),
                "at least",
                0,
                "{:+.4f}",
            ),
            Target(
                "`select` auto, accuracy against those and extra trees",
                means[1, 1] - np.delete(means[:, 1], 1).max(),
                "at least",
                0,
                "{:+.4f}",
            ),
            Target("`select` on colon.arff, the slowest method", max(seconds), "at most", 30, "{:.1f} s"),
        ],
    )
