import json

import numpy as np
import pytest

from tests.samples import clinic, tiles, to_csv, zipped
from tests.service.records import ISSUER, KEY_SET, MAPPING, PUBLIC_URL
from tests.service.server import Server

PATIENT = {"group_pattern": r"case\d+"}
QUICK = {"label": "Outcome", "classifier": {"method": "logistic", "C": 1}}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    (allowed := (folder := tmp_path_factory.mktemp("server")) / "allowed").mkdir()
    (clients := folder / "clients.json").write_text(json.dumps({ISSUER: KEY_SET}))
    with Server(folder, import_root=str(allowed), cds_clients=str(clients), public_url=PUBLIC_URL) as running:
        yield running


@pytest.fixture(scope="session")
def table(server):
    return server.dataset(clinic())


@pytest.fixture(scope="session")
def trained(server, table):
    """The job that made the model `clinic`."""
    return server.run("train", dataset=table, label="Outcome", model="clinic", classifier={"method": "svm"})


@pytest.fixture(scope="session")
def images(server):
    return server.dataset(zipped(tiles()), "tiles.zip", microns_per_pixel="0.5")


@pytest.fixture(scope="session")
def tissue(server, images):
    """The job that made the model `tissue`."""
    return server.run("train", dataset=images, model="tissue", **PATIENT)


@pytest.fixture(scope="session")
def mapped(server, table):
    """The model `mapped`, with `MAPPING`."""
    server.run("train", dataset=table, model="mapped", **QUICK)
    assert server.put("/v1/models/mapped/mapping", json=MAPPING).json() == MAPPING


def slow_training(server, model, cost=1e5):
    """An SVM on noise: at the default cost, each fit is one native call of minutes."""
    x = np.random.default_rng(0).normal(size=(3000, 6)).round(4)
    dataset = server.dataset(to_csv([dict(zip("abcdey", [*row[:5], row[5] > 0], strict=True)) for row in x]))
    return {"dataset": dataset, "label": "y", "model": model, "classifier": {"method": "svm", "C": cost, "gamma": 0.2}}
