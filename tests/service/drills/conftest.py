"""Faults, with real processes. `--full` runs them at the sizes that docs/operations.md gives."""

import pytest

from tests.samples import clinic
from tests.service.conftest import QUICK
from tests.service.drills.deployment import Deployment


@pytest.fixture(scope="session")
def size(request):
    return lambda quick, full: full if request.config.getoption("full") else quick


@pytest.fixture(scope="session")
def full_size(size):
    if size(quick=True, full=False):
        pytest.skip("It needs its full size: `make drills`.")


@pytest.fixture(scope="package")
def deployment(tmp_path_factory, database):
    """With the dataset `table`, and the model `steady`."""
    with Deployment(
        tmp_path_factory.mktemp("deployment"), {"database_url": database.new_database()}, gateways=2
    ) as running:
        running.table = running.gateway.dataset(clinic())
        running.gateway.run("train", dataset=running.table, model="steady", **QUICK)
        yield running
