"""examples/shop.py, and the output that docs/job-queues.md shows."""

import re
import socket
import sys
from http.client import HTTPConnection

import pytest

from tests.adapters.job_queues.processes import environment, running, running_redis
from tests.support import ROOT, wait_until

PAGE = (ROOT / "docs/job-queues.md").read_text(encoding="utf-8")
EXAMPLES = ROOT / "examples"


def test_the_page_shows_the_example_as_it_is():
    assert (EXAMPLES / "shop.py").read_text().endswith(re.search(r"(?s)```python\n(.*?)```", PAGE)[1])


@pytest.mark.slow
@pytest.mark.usefixtures("redis_server")
def test_the_workers_log_names_the_request(tmp_path):
    for package in ("celery", "fastapi", "uvicorn"):
        pytest.importorskip(package)
    serve, work = (
        [sys.executable, *words.split()] for words in re.findall(r"(?m)^\$ python (.*?)(?: &)?$", PAGE)
    )
    log = tmp_path / "worker.log"
    with running_redis(tmp_path) as url, socket.create_server(("127.0.0.1", 0)) as listener:
        options = {"cwd": EXAMPLES, "env": environment(url), "pass_fds": [listener.fileno()]}
        serve += ["--fd", str(listener.fileno())]
        with running(serve, tmp_path / "web.log", **options), running([*work, "-c", "1"], log, **options):
            for path in ("orders", "refunds"):
                connection = HTTPConnection(*listener.getsockname(), timeout=120)
                connection.request("POST", f"/{path}?email=ada@example.com")
                assert connection.getresponse().status == 200
                connection.close()
            wait_until(lambda: "KeyError: " in log.read_text(), log.read_text)
    shown = re.search(r"(?s)\n\.\.\.\n(.*?)```", PAGE)[1]
    printed = log.read_text().replace(f"{EXAMPLES}/", "")
    count = r"\[\d+ frames in .*"  # it changes with the frameworks' releases
    assert re.sub(count, "", shown) in re.sub(count, "", printed)
