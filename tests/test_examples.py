"""The programs in examples/."""

import re

import pytest

from tests.support import ROOT, run_python


def test_the_network_names_its_layer():
    printed = run_python("-m", "tracer", "run", "examples/mlp.py", cwd=ROOT).stderr
    note = printed.split("matmul(float64[16, 64], float64[32, 32]), was built here:")[1]
    assert re.findall(r"line \d+, in (\S+)", note) == ["<module>", "network", "dense"]
    assert "dense(x, 32, 32)" in note


def test_the_yaml_pipeline_points_at_its_line():
    printed = run_python(ROOT / "examples" / "yaml_pipeline.py").stderr
    assert printed.endswith(
        'pipeline.yaml", line 4, in project\n    - {step: project, inputs: 8, outputs: 2}\n'
    )


def test_the_service_names_the_request_that_queued_the_job():
    for package in ("fastapi", "httpx", "uvicorn"):
        pytest.importorskip(package)
    done = run_python("-m", "tracer", "run", "examples/service.py", cwd=ROOT)
    assert (done.returncode, done.stdout) == (0, "sent a receipt to ada@example.com\n")
    logged, note = done.stderr.split("KeyError: 'email'\n")
    assert "refund" not in logged
    assert re.findall(r"line \d+, in (\w+)", note) == ["refund", "send_later"]
    assert "receipts.put_nowait(receipt)" in note
