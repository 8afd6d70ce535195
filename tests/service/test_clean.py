import numpy as np
import pytest
from PIL import Image, ImageFilter

from tests.samples import RECORD, clinic, encoded, from_csv, tile, tile_pixels, tiles, zipped
from tests.service.conftest import PATIENT, QUICK
from tests.service.server import problem


@pytest.fixture(scope="module")
def records():
    records = clinic(300)
    records[3]["Age"], records[4]["Pulse"] = 455, 0
    records[5] |= {"Glucose": 60, "Outcome": "Yes"}
    return [*records[:10], records[7] | {"id": "=copy1"}, *records[10:]]


@pytest.fixture(scope="module")
def dirty(server, records):
    return server.dataset(records)


@pytest.fixture(scope="module")
def cleaned(server, dirty):
    return server.run("clean", dataset=dirty, label="Outcome")


def data(server, dataset):
    return from_csv(server.get(f"/v1/datasets/{dataset}/data").text)


def test_every_row_has_a_score_and_each_fault_a_reason(server, cleaned):
    rows, result = from_csv(server.artifact(cleaned, "rows.csv")), cleaned["result"]
    assert [row["row"] for row in rows] == [str(number) for number in range(301)]
    assert [(row["id"], row["reason"]) for row in rows if row["kept"] == "false"] == [
        ("'=copy1", "It is a duplicate of row 7.")
    ]
    assert "'Age' is 455, which is not possible" in rows[3]["reason"]
    assert "label may be wrong" in rows[5]["reason"]
    assert max(rows, key=lambda row: float(row["score"]))["row"] == "5"
    assert (result["kept"], result["removed"], result["pass_rate"]) == (300, 1, 300 / 301)
    assert server.get(f"/v1/jobs/{cleaned['id']}/artifacts/scores.png").content.startswith(b"\x89PNG")


def test_the_new_dataset_lacks_those_cells_and_the_old_one_is_as_it_was(server, cleaned, dirty):
    before, after = data(server, dirty), data(server, cleaned["result"]["dataset"])
    assert before[3]["Age"] == "455"
    before[3]["Age"] = before[4]["Pulse"] = ""
    assert after == before[:10] + before[11:]
    shown = server.get(f"/v1/datasets/{cleaned['result']['dataset']}").json()
    assert (shown["rows"], shown["parent"], shown["columns"][1]["missing"]) == (300, dirty, 1)


def test_training_on_it_is_cleaning_inside_each_fold(server, cleaned, dirty):
    derived = server.run("train", dataset=cleaned["result"]["dataset"], model="cleaned", **QUICK)["result"]
    inline = server.run("train", dataset=dirty, model="cleaned", clean={}, **QUICK)["result"]
    assert derived["metrics"] == inline["metrics"]
    assert (derived["metrics"]["rows"], derived["removed"]) == (301, 1)
    impossible, missing = (server.answer("cleaned", RECORD | {"Age": age}) for age in (455, None))
    assert impossible["probabilities"] == missing["probabilities"]
    assert (impossible["review"], impossible["warnings"]) == (
        True,
        ["'Age' is not a possible value, and was filled in."],
    )


def test_steps_chain_in_any_order_and_predict_answers_the_rows_that_are_left(server, cleaned, trained):
    dataset = cleaned["result"]["dataset"]
    for kind, options in [
        ("select", {"keep": 4}),
        ("reduce", {"components": 3}),
        ("clean", {}),
        ("select", {"keep": 2}),
    ]:
        dataset = server.run(kind, dataset=dataset, **options)["result"]["dataset"]
    rows = data(server, dataset)
    assert len(rows[0]) == 4
    answered = from_csv(server.artifact(server.run("predict", dataset=dataset, model="clinic"), "predictions.csv"))
    assert [(row["row"], row["id"]) for row in answered] == [(str(n), row["id"]) for n, row in enumerate(rows)]
    assert server.run("train", dataset=dataset, model="chained", folds=2, **QUICK)["result"]["metrics"]["roc_auc"] > 0.6
    assert len(server.get("/v1/models/chained").json()["columns"]) == 4


def test_the_papers_four_tests_come_with_plots(server, table):
    job = server.run("clean", dataset=table, label="Outcome", method="pca-srp", selectivity="auto", evaluate=True)
    result, trials = job["result"], job["result"]["evaluation"]
    assert 0.5 < result["Sc_min"] < 1
    assert result["selectivity"] == result["Sc_test"]
    assert trials["curve"]["roc_auc"] > 0.9
    assert [point["added"] for point in trials["added_rows"]] == [0.1, 0.25, 0.5, 1]
    assert (
        trials["accuracy_as_in_the_paper"]["random"]["with"] > trials["accuracy_as_in_the_paper"]["random"]["without"]
    )
    assert {"accuracy.png", "sensitivity_specificity.png", "roc.png", "added_rows.png", "scree.png"} < set(
        job["artifacts"]
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"selectivity": 0.9}, "option of"),
        ({"method": "pca-srp", "selectivity": 98}, "selectivity"),
        ({"evaluate": True}, "`label` must name"),
        ({"method": "pca-srp", "ignore": ["Age", "BMI", "Pain"], "label": "Outcome"}, "at least three"),
    ],
)
def test_what_cannot_work_is_refused_at_once(server, table, fields, cause):
    assert cause in problem(server.post("/v1/jobs/clean", json={"dataset": table, **fields}), 422)


def test_an_image_set_loses_copies_and_blank_and_blurred_pictures(server):
    files = tiles(12, 4, seed=3)
    spoilt = {
        "normal/case300_7.png": ("duplicate of normal/case300_0.png", files["normal/case300_0.png"]),
        "normal/case302_7.png": ("blank", encoded(np.full((64, 64, 3), 250, np.uint8))),
        "tumour/case301_7.png": (
            "blurred",
            encoded(Image.fromarray(tile_pixels("tumour", 1)).filter(ImageFilter.GaussianBlur(5))),
        ),
    }
    files |= {name: content for name, (_, content) in spoilt.items()} | {"normal/case304_7.png": tile("tumour", 2)}
    dataset = server.dataset(zipped(files), "spoilt.zip")
    assert "holds images" in problem(server.post("/v1/jobs/clean", json={"dataset": dataset, "method": "pca-srp"}), 422)
    job = server.run("clean", dataset=dataset, **PATIENT)
    rows = {row["file"]: row for row in from_csv(server.artifact(job, "rows.csv"))}
    assert {name for name, row in rows.items() if row["kept"] == "false"} == set(spoilt)
    assert all(word in rows[name]["reason"] for name, (word, _) in spoilt.items())
    assert "label may be wrong" in rows["normal/case304_7.png"]["reason"]

    made = job["result"]["dataset"]
    assert server.get(f"/v1/datasets/{made}").json()["classes"] == {"normal": 25, "tumour": 24}
    result = server.run("train", dataset=made, model="tidy", folds=2, classifier={"method": "mil"})["result"]
    assert (result["removed"], result["metrics"]["rows"]) == (3, 52)
    assert server.run("predict", dataset=made, model="tidy")["result"]["rows"] == 49
    assert server.run("reduce", dataset=made, over="images", components=2)["result"]["components"] == 2
