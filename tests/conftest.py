import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="Run the drills at their full size.")


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("MICROTOME_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        unavailable("The public data sets are not there: set MICROTOME_TEST_DATA.")
    return folder


@pytest.fixture(scope="session")
def database():
    from tests.programs import postgres

    with postgres() as running:
        yield running


@pytest.fixture(scope="session")
def object_store(tmp_path_factory):
    from tests.programs import seaweed

    with seaweed(tmp_path_factory.mktemp("s3")) as variables:
        yield variables
