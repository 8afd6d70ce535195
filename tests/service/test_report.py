import html
import json
import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from models.evaluation.curves import Curves
from tests.samples import clinic, from_csv
from tests.service.conftest import QUICK
from tests.service.server import problem


@pytest.fixture(scope="module")
def job(server, table):
    return server.run("train", dataset=table, model="reported", subgroups=["pain", "BMI"], folds=3, seed=4, **QUICK)


def test_subgroups_are_scored_on_their_own_held_out_rows(server, job):
    subgroups, records = job["result"]["metrics"]["subgroups"], clinic()
    rows = [
        row for row in from_csv(server.artifact(job, "predictions.csv")) if records[int(row["row"])]["Pain"] == "Mild"
    ]
    expected = roc_auc_score([row["truth"] == "Yes" for row in rows], [float(row["p_Yes"]) for row in rows])
    assert (subgroups["Pain"]["Mild"]["rows"], subgroups["Pain"]["Mild"]["roc_auc"]) == (
        len(rows),
        pytest.approx(expected),
    )
    assert subgroups["BMI"]["(missing)"]["rows"] == 20
    assert sum(each["rows"] for each in subgroups["BMI"].values()) == 200


def test_a_subgroup_column_must_be_one_that_groups(server, table):
    request = {"dataset": table, "model": "x", "subgroups": ["id"], **QUICK}
    assert "of type id" in problem(server.post("/v1/jobs/train", json=request), 422)


def test_the_report_stands_alone_holds_no_row_and_says_how_to_repeat_it(server, table, job):
    page, metrics = server.artifact(job, "report.html"), job["result"]["metrics"]
    assert f"is clearly better than chance.</b>\nIt was right for {metrics['accuracy']:.0%} of 200 rows" in page
    assert all(name in page for name in ("ROC", "Precision and recall", "Calibration", "Decision curve", "By subgroup"))
    assert not re.search(r"R0x\d|https?://|<script|src=", page)
    request = json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", page, re.DOTALL)[1]))
    assert server.run("train", dataset=table, **request)["result"]["metrics"] == metrics


def test_the_curves_are_those_of_the_definitions():
    random = np.random.default_rng(0)
    p = random.uniform(size=20_000)
    curves = Curves.of(p, y := random.uniform(size=len(p)) < p)
    assert np.trapezoid(curves.roc[:, 1], curves.roc[:, 0]) == pytest.approx(roc_auc_score(y, p), abs=0.002)
    assert curves.calibration[:, 1] == pytest.approx(curves.calibration[:, 0], abs=0.03)
    assert curves.precision_recall[-1] == pytest.approx([1, y.mean()])
    threshold, benefit = curves.net_benefit.T
    assert benefit == pytest.approx((1 - threshold) / 2, abs=0.02)  # the integral, for calibrated uniform risks


def test_a_perfect_score_on_a_few_patients_is_not_called_certain(server):
    rows = [{"dose": 100 * (row < 8) + row / 7, "sick": "yes" if row < 8 else "no"} for row in range(40)]
    metrics = server.run(
        "train", dataset=server.dataset(rows), label="sick", model="perfect", classifier=QUICK["classifier"]
    )["result"]["metrics"]
    assert metrics["intervals"]["accuracy"] == pytest.approx([0.912, 1], abs=0.001)  # by Clopper and Pearson
    assert metrics["intervals"]["sensitivity"] == pytest.approx([0.631, 1], abs=0.001)
