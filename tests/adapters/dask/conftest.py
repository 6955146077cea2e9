"""One real cluster for all of the Dask tests, and a way to choose the scheduler."""

from functools import partial

import pytest

from tests.support import SECONDS_TO_A_HANG

# Runs in each worker as it starts: any import of the tracer fails there.
WITHOUT_TRACER = "import sys\nsys.modules['tracer'] = None\n"
_CLUSTER = pytest.StashKey()


@pytest.fixture(scope="module")
def cluster(request):
    """It ends with this folder's tests. Its threads allocate, log and read frames even while it is idle.

    pytest has no scope for a folder that is no package, and a package here would be named `dask`.
    """
    folder = request.node.parent
    if _CLUSTER not in folder.stash:
        folder.stash[_CLUSTER] = _start_cluster()
        folder.addfinalizer(partial(_stop_cluster, folder))
    return folder.stash[_CLUSTER]


def _stop_cluster(folder):
    cluster = folder.stash[_CLUSTER]
    del folder.stash[_CLUSTER]
    with cluster:
        cluster.wait_for_workers(1, timeout=SECONDS_TO_A_HANG)  # the last test may have killed it


def _start_cluster():
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "allowed_failures": 0},
        silence_logs=100,
        preload=[WITHOUT_TRACER],
    )


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as client:
        client.wait_for_workers(1, timeout=SECONDS_TO_A_HANG)
        yield client


@pytest.fixture(autouse=True)
def no_task_outlives_its_test():
    """When a task fails, the threaded scheduler does not wait for the others that are running."""
    yield
    from dask import threaded

    pools = [
        threaded.default_pool,
        *(pool for by_size in threaded.pools.values() for pool in by_size.values()),
    ]
    threaded.default_pool = None
    threaded.pools.clear()
    for pool in filter(None, pools):
        pool.shutdown()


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
