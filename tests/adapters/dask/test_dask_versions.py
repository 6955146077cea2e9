"""A Dask that does not fit gives one warning, and the program runs as it would untraced."""

import ast
import re
from pathlib import Path

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

import dask

from tests.support import run_python, write_source
from tracer.adapters import dask as adapter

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


FAILING_FRAME = """
import dask.dataframe as dd, pandas as pd
table = dd.from_pandas(pd.DataFrame({"n": ["1", "?"], "spare": ["0", "0"]}), npartitions=2)
table.astype("int64")[["n"]].sum().compute(scheduler="sync")
"""


def copy_with_renames(folder, name):
    """Files without the name are linked, with their bytecode, so that the copy imports quickly."""
    root = Path(dask.__file__).parent
    for file in root.rglob("*"):
        if file.is_file() and "tests" not in file.relative_to(root).parts:
            copy = folder / "dask" / file.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if file.suffix == ".py" and name.encode() in file.read_bytes():
                copy.write_bytes(re.sub(rb"\b%b\b" % name.encode(), b"renamed", file.read_bytes()))
            else:
                copy.symlink_to(file)


@pytest.mark.parametrize(
    ("name", "source"),
    [("_simplify_up", FAILING_FRAME), ("postpersists", "import dask; dask.delayed(int)('?').compute()")],
    ids=["a method", "a variable"],
)
@pytest.mark.slow
def test_a_rename_inside_dask_turns_the_adapter_off(name, source, tmp_path):
    copy_with_renames(tmp_path, name)
    program = write_source(tmp_path / "job.py", source)
    printed = run_python("-m", "tracer", "run", program, PYTHONDONTWRITEBYTECODE="1").stderr
    assert printed.count("dask is off") == 1
    assert repr(name) in printed
    assert "ValueError" in printed
    assert "built here" not in printed


def names_used_in(source):
    """Private attributes, private names in strings, frame variables, and classes known by name."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and re.fullmatch(r"_[a-z]\w*", node.attr):
            if ast.unparse(node.value) != "self":
                yield node.attr
        elif isinstance(node, ast.Constant) and re.fullmatch(r"_[a-zA-Z]\w*", str(node.value)):
            yield node.value
    yield from re.findall(r"""(?:f_locals|variables)(?:\[|\.get\()"(\w+)""", source)
    yield from re.findall(r"""is_instance\([^()"]+"(\w+)""", source)


def test_every_name_that_the_handlers_use_is_declared():
    declared = [*adapter.RELIED_ON, *adapter.private.OPTIONAL]
    for probe in adapter.ADAPTER.probes:
        declared += [probe.target, *probe._reads]
    known = {*re.findall(r"\w+", " ".join(declared)), "_op_tracer", "_getframe"}
    for file in Path(adapter.__file__).parent.glob("*.py"):
        assert set(names_used_in(file.read_text())) - known == set(), file.name
