"""What an earlier release stored opens whole. Each archive is a data folder made from `tests/samples.py`."""

import json
import zipfile
from pathlib import Path

import pytest

from tests.samples import RECORD, clinic, from_csv
from tests.service.conftest import QUICK
from tests.service.server import Server


@pytest.mark.parametrize(
    "archive", sorted((Path(__file__).parents[1] / "stored").glob("*.zip")), ids=lambda path: path.stem
)
def test_an_earlier_data_folder_works(archive, tmp_path):
    with zipfile.ZipFile(archive) as files:
        files.extractall(tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    with Server(tmp_path) as server:
        for model in ("svm", "logistic"):
            [answer] = server.post(f"/v1/models/{model}/explain", json={"records": [RECORD]}).json()["predictions"]
            assert answer["probabilities"] == pytest.approx(expected[model])
            assert answer["explanation"]["contributions"]["Glucose"] > 0
            assert server.get(f"/v1/models/{model}/drift").json()["rows"] == 1
        [projected] = server.post("/v1/models/pca/transform", json={"records": [RECORD]}).json()["results"]
        assert projected["values"] == pytest.approx(expected["pca"])
        assert len(from_csv(server.get(f"/v1/datasets/{expected['table']}/data").text)) == 80
        assert (
            server.run("train", dataset=expected["reduced"], model="again", **QUICK)["result"]["reduce"][0][
                "components"
            ]
            == 2
        )
        assert server.run("clean", dataset=expected["reduced"])["result"]["kept"] == 80
        assert (
            server.run("evaluate", dataset=server.dataset(clinic(100)), model="svm")["result"]["overlap"]["rows"] == 80
        )
