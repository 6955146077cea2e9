"""One real cluster for all of the Dask tests, and a way to choose the scheduler."""

import pytest

# Runs in each worker as it starts: any import of the tracer fails there.
WITHOUT_TRACER = "import sys\nsys.modules['tracer'] = None\n"


@pytest.fixture(scope="session")
def cluster():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "allowed_failures": 0},
        silence_logs=100,
        preload=[WITHOUT_TRACER],
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as client:
        client.wait_for_workers(1, timeout=60)
        yield client


@pytest.fixture
def scheduler(request):
    """Parametrise it indirectly with the scheduler's name."""
    import dask

    if request.param == "distributed":
        request.getfixturevalue("client")
        yield
    else:
        with dask.config.set(scheduler=request.param, num_workers=1 if request.param == "processes" else 2):
            yield
