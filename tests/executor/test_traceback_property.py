"""Random programs fail with the same frames deferred as eagerly, however the graph is run.

TRACEBACK_SEEDS=5000 runs a longer hunt.
"""

import ast
import linecache
import os
import traceback
from collections import Counter
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

import executor
import tracer
from tests.executor.random_programs import NAN_FAULTS, SHAPE_FAULTS, Writer
from tests.support import caught, note_of, write_source

SEEDS = range(int(os.environ.get("TRACEBACK_SEEDS", 140)))
SETTINGS = [{"inline": a, "optimize": b} for a, b in product([True, False], repeat=2)]
X = np.array([0.25, -1.0, 2.0, 0.75])


class Eager:
    """What the executor's names mean in code that runs at once."""

    asarray = staticmethod(np.asarray)

    def __init__(self):
        self.feed = {"x": X}
        self.placeholder = self.feed.get

    def apply(self, kernel, *args):
        return kernel(*args)

    def function(self, body):
        sites = set()

        def graph_function(*args, **kwargs):
            sites.add(tracer.capture())
            try:
                return body(*args, **kwargs)
            except Exception as error:
                error.at_later_site = getattr(error, "at_later_site", False) or len(sites) > 1
                raise

        return graph_function

    def interface(self, name):
        def interface_call(*args):
            return self.feed[name](*args)

        return interface_call

    def cond(self, test, if_true, if_false, *args):
        return if_true(*args) if test else if_false(*args)

    def while_loop(self, test, body, state):
        while test(state):
            state = body(state)
        return state


def write_case(seed, folder):
    """The interface's function has its own file, since it is no part of a saved graph."""
    nan = seed % 3 == 0
    faults = NAN_FAULTS if nan else SHAPE_FAULTS
    writer = Writer(seed, faults, ["head"])
    library = write_source(folder / f"library_{seed}.py", Writer(-seed - 1, faults).library(["head"]))
    program = write_source(folder / f"prögram_{seed}.py", writer.program())
    code = [compile(path.read_bytes(), str(path), "exec") for path in (library, program)]
    return SimpleNamespace(nan=nan, planted=writer.planted, program=program, code=code, folder=str(folder))


def build(case, engine, feed):
    library, program = ({"np": np, "executor": engine} for _ in case.code)
    exec(case.code[0], library)
    feed["head"] = library["head"]
    exec(case.code[1], program)
    return program["result"]


def constructs_on_the_way(case, error, frames):
    """The kinds of code that lie between the top of the program and the failing op."""
    names = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
    found = {*names, *(name.partition("_")[0] for name in names), type(error).__name__}
    found |= {"nested calls"} if len(frames) > 3 else set()
    found |= {"later call site"} if getattr(error, "at_later_site", False) else set()
    found |= {"several faults"} if case.planted > 1 else set()
    nodes = list(ast.walk(ast.parse(case.program.read_bytes())))
    for frame in frames:
        found |= {"several lines"} if frame.end_lineno > frame.lineno else set()
        found |= set() if frame.line.isascii() else {"non-ASCII"}
        start, end = (frame.lineno, frame.colno), (frame.end_lineno, frame.end_colno)
        for node in nodes if frame.filename == str(case.program) else ():
            if not isinstance(node, ast.expr) or (node.lineno, node.col_offset) > start:
                continue
            if (node.end_lineno, node.end_col_offset) >= end:
                found.add(construct_of(node, (node.end_lineno, node.end_col_offset) == end))
    return found


def construct_of(node, is_running):
    if isinstance(node, ast.BinOp) and ast.dump(node.left) == ast.dump(node.right):
        return "repeated subexpression"
    if isinstance(node, ast.Call) and is_running:
        if any(keyword.arg == "unused" for keyword in node.keywords):
            return "keyword arguments"
        if ast.unparse(node.func).startswith("executor.function("):
            return "closure"
    return type(node).__name__


def check_case(case, file):
    eager, feed = Eager(), {"x": X}
    with tracer.trace():
        outputs = build(case, executor, feed)
    try:
        with np.errstate(all="raise", under="ignore"):
            values = build(case, eager, eager.feed)
    except Exception as error:
        expected = error
    else:
        for setting in SETTINGS:
            np.testing.assert_equal(executor.run(outputs, feed, check_nan_inf=case.nan, **setting), values)
        return {"no failure"}

    frames = [f for f in traceback.extract_tb(expected.__traceback__) if f.filename.startswith(case.folder)]
    text = "".join(traceback.StackSummary(frames).format())
    found = constructs_on_the_way(case, expected, frames)
    check = case.nan or isinstance(expected, FloatingPointError)

    def note(graph, setting):
        error = caught(executor.run, graph, feed, check_nan_inf=check, **setting)
        assert type(error) is type(expected), error
        assert check or str(expected).startswith(str(error))  # an eager += names its output too
        return note_of(error)

    first = note(outputs, SETTINGS[0])
    assert first.splitlines()[1].endswith(" was built here:")
    # Before the program's frames come this file's; after them, the branch or the iteration.
    assert first[first.index(f'  File "{case.folder}') :].partition("\ninside: ")[0] + "\n" == text
    for setting in SETTINGS[1:]:
        assert note(outputs, setting) == first, setting

    if "executor.apply" not in case.program.read_text("utf-8"):  # a file holds no Python kernel
        executor.save(file, outputs)
        case.program.unlink()
        linecache.checkcache(str(case.program))
        loaded = executor.load(file)
        for setting in SETTINGS:
            assert note(loaded, setting) == first, setting
        found |= {f"saved {name}" for name in found}
    return found


@pytest.mark.slow
def test_deferred_tracebacks_equal_eager_ones(tmp_path):
    seen = Counter()
    for seed in SEEDS:
        try:
            seen.update(check_case(write_case(seed, tmp_path), tmp_path / "graph"))
        except (Exception, pytest.fail.Exception) as error:
            error.add_note(f"seed {seed}")
            raise
    constructs = [
        *("nested calls", "plain", "method", "<lambda>", "generator", "<genexpr>", "ListComp"),
        *("several lines", "non-ASCII", "repeated subexpression", "several faults"),
        *("graph_function", "later call site", "keyword arguments", "closure", "pair"),
        *("interface_call", "cond", "while_loop", "ValueError", "IndexError", "FloatingPointError"),
    ]
    wanted = [*constructs, *(f"saved {name}" for name in constructs), "apply", "no failure"]
    assert [name for name in wanted if not seen[name]] == []
