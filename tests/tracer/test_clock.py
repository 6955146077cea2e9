"""A fake clock shows the program the same times, traced or not, and the report file gets the real time."""

import json
import time
from importlib.util import find_spec

import pytest

from tests.support import run_python, write_source

CLOCKS = {
    "freezegun": "freezegun.freeze_time('2001-01-01', auto_tick_seconds=15)",
    "time_machine": "time_machine.travel(978307200.0, tick=True)",  # it starts to tick at the first read
    "unittest.mock": "unittest.mock.patch.multiple(time, time=count().__next__, monotonic=count().__next__)",
}
FIRST_READS = {"freezegun": "978307200", "time_machine": "978307200", "unittest.mock": "0"}
PROGRAM = """
    import sys, time, {module}
    from itertools import count
    {early}
    with {clock}:
        import tracer
        with tracer.trace(report=sys.argv[1]):
            {work}
        print(format(time.time(), ".17g"))
"""


def first_read(tmp_path, module, work, early):
    if find_spec(module) is None:
        pytest.skip(f"needs {module}")
    source = PROGRAM.format(module=module, clock=CLOCKS[module], work=work, early=early)
    done = run_python(write_source(tmp_path / "main.py", source), tmp_path / "reports")
    assert done.stderr == ""
    return done.stdout.strip()


@pytest.mark.parametrize("early", ["import tracer", ""], ids=["imported before", "imported meanwhile"])
@pytest.mark.parametrize("module", CLOCKS)
def test_reports_do_not_read_a_fake_clock(tmp_path, module, early):
    before = time.time()
    work = "[tracer.attach(ValueError(), tracer.capture(), label='load') for _ in range(12)]"
    assert first_read(tmp_path, module, work, early) == FIRST_READS[module]
    last = json.loads((tmp_path / "reports").read_text().splitlines()[-1])
    assert before <= last["time"] <= last["last_time"] <= time.time()


@pytest.mark.slow
def test_a_polars_diagnosis_does_not_read_a_fake_clock(tmp_path):
    pytest.importorskip("polars")
    work = """try: pl.LazyFrame({"a": ["x"]}).select(pl.col("a").cast(int)).collect()
            except Exception as error: assert tracer.explain(error).certain"""
    assert first_read(tmp_path, "freezegun", work, "import polars as pl, tracer") == FIRST_READS["freezegun"]
