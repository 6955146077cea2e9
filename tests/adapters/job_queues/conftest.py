import shutil

import pytest


@pytest.fixture(scope="session")
def redis_server():
    pytest.importorskip("redis")
    if shutil.which("redis-server") is None:
        pytest.skip("redis-server is not installed")
