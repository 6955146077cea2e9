"""A Dask that does not fit gives one warning, and the program runs as it would untraced."""

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

from tests.support import run_python

PROGRAM = """
import dask, tracer
{change}
with tracer.trace():
    print(dask.delayed(abs)(-1).compute())
    try:
        (dask.delayed(1) / 0).compute()
    except ZeroDivisionError as error:
        print(tracer.explain(error))
"""


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("dask.__version__ = '2024.12.1'", "or later, not 2024.12.1"),
        ("del dask.base.optimize", "cannot probe dask.base:optimize"),
    ],
    ids=["too old", "a probed function is gone"],
)
def test_it_warns_once_and_steps_aside(change, reason):
    result = run_python("-c", PROGRAM.format(change=change))
    assert result.stdout == "1\nNone\n"
    assert result.stderr.count("dask is off") == 1
    assert reason in result.stderr
