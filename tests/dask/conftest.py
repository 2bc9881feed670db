"""One real cluster of two worker processes, for all of these tests."""

import pytest

from tests.dask import spies
from tests.dask.cases import PATIENCE, local_client


@pytest.fixture(scope="package")
def running_client(tmp_path_factory):
    with local_client(tmp_path_factory.mktemp("workers"), n_workers=2) as client:
        yield client


@pytest.fixture
def client(running_client):
    """Both workers are up, and nothing that a test plants in them outlives it."""
    running_client.wait_for_workers(2, PATIENCE)
    yield running_client
    running_client.run(spies.remove_all, on_error="ignore")
