import numpy as np
import pytest

from tests.samples import clinic, to_csv
from tests.service.server import Server

QUICK = {"label": "Outcome", "classifier": {"method": "logistic", "C": 1}}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def table(server):
    return server.dataset(clinic())


@pytest.fixture(scope="session")
def trained(server, table):
    """The job that made the model `clinic`."""
    return server.run("train", dataset=table, label="Outcome", model="clinic", classifier={"method": "svm"})


def slow_training(server, model, cost=1e5):
    """An SVM on noise: at the default cost, each fit is one native call of minutes."""
    x = np.random.default_rng(0).normal(size=(3000, 6)).round(4)
    dataset = server.dataset(to_csv([dict(zip("abcdey", [*row[:5], row[5] > 0], strict=True)) for row in x]))
    return {"dataset": dataset, "label": "y", "model": model, "classifier": {"method": "svm", "C": cost, "gamma": 0.2}}
