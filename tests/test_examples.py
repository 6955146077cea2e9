"""The examples, and the output that the README shows."""

import re
import sys

import pytest

from tests.support import ROOT, run_python


def without_carets(text):
    return re.sub(r"(?m)^ +[~^]+\n", "", text)


def test_the_readme_shows_what_the_example_prints():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    shown = re.search(r"(?s)\$ python -m tracer run examples/mlp.py\n\.\.\.\n(.*?)```", readme)[1]
    printed = run_python("-m", "tracer", "run", "examples/mlp.py", cwd=ROOT).stderr.replace(f"{ROOT}/", "")
    if sys.version_info < (3, 13):  # which places carets by other rules
        shown, printed = without_carets(shown), without_carets(printed)
    assert printed.endswith(shown)


def test_the_readme_shows_what_it_prints_untraced():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    shown = re.search(r"(?s)\$ python examples/mlp.py\n(.*?)```", readme)[1]
    printed = run_python("examples/mlp.py", cwd=ROOT).stderr.replace(f"{ROOT}/", "")
    assert all(line.removesuffix("...") in printed for line in shown.splitlines())
    assert "dense" not in printed


def test_the_yaml_pipeline_points_at_its_line():
    printed = run_python(ROOT / "examples" / "yaml_pipeline.py").stderr
    assert printed.endswith(
        'pipeline.yaml", line 4, in project\n    - {step: project, inputs: 8, outputs: 2}\n'
    )


def test_the_service_names_the_request_that_queued_the_job():
    for package in ("fastapi", "httpx", "uvicorn"):
        pytest.importorskip(package)
    done = run_python("-m", "tracer", "run", "--notes", "printed", "examples/service.py", cwd=ROOT)
    assert (done.returncode, done.stdout) == (0, "sent a receipt to ada@example.com\n")
    logged, note = done.stderr.split("KeyError: 'email'\n")
    assert "refund" not in logged
    assert re.findall(r"line \d+, in (\w+)", note) == ["refund", "send_later"]
    assert "receipts.put_nowait(receipt)" in note
