import pytest
from distributed import Client

from worstoff.dask.local import local_cluster


@pytest.fixture(scope="session")
def cluster():
    with local_cluster(2, threads_per_worker=1) as started:
        yield started


@pytest.fixture(scope="module")
def client(cluster):
    with Client(cluster) as connected:
        yield connected
