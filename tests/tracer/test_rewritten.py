"""Code that a tool has rewritten in memory shows its source. Code whose file was edited still does not."""

import __future__

import ast
import random
import re
from importlib.util import find_spec

import pytest

from tests.support import lines_of, run_python, write_source

CHANGED = "<the source has changed since it was loaded>"
MODULE = """\
import tracer
LIMIT: int = 3

def build(size: int, name: str = "x") -> tracer.Origin:
    total: int = size + LIMIT
    total += len(name.strip().lower())
    for step in range(2):
        if step in (1, 5) and total > -step:
            return tracer.capture()

class Model:
    def layers(self, sizes: list[int]) -> object:
        import os
        def layer(size: int) -> object:
            return build(size)
        return [layer(size) for size in sizes][0]

origin = Model().layers([1])
"""
LINES = [
    "origin = Model().layers([1])",
    "return [layer(size) for size in sizes][0]",
    "return build(size)",
    "return tracer.capture()",
]
SHOW = "print([frame.line for frame in origin.frames() if frame.filename.endswith('model.py')])\n"


def needs(module):
    return pytest.mark.skipif(find_spec(module) is None, reason=f"needs {module}")


class Counting(ast.NodeTransformer):
    """Adds a call to each function, as a profiler does."""

    def visit_FunctionDef(self, node):
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(ast.Call(ast.Name("count_a_call", ast.Load()), [], [])))
        return node


def origin_from(path, *, instrumented=False, flags=0):
    tree = ast.parse(path.read_text())
    if instrumented:
        tree = ast.fix_missing_locations(Counting().visit(tree))
    namespace = {"count_a_call": int}
    exec(compile(tree, str(path), "exec", flags), namespace)
    return namespace["origin"]


def test_added_calls_are_no_change(tmp_path):
    path = write_source(tmp_path / "model.py", MODULE)
    assert lines_of(origin_from(path, instrumented=True))[-4:] == LINES


def test_a_launchers_future_import_is_no_change(tmp_path):
    """Scalene compiles the script without `dont_inherit`."""
    path = write_source(tmp_path / "model.py", MODULE)
    assert lines_of(origin_from(path, flags=__future__.annotations.compiler_flag))[-4:] == LINES


@pytest.mark.parametrize("instrumented", [False, True])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("size + LIMIT", "size - LIMIT"),
        ("size + LIMIT", "size + total"),
        ("size + LIMIT", "size , LIMIT"),
        ("size + LIMIT", "None + LIMIT"),
        ("size + LIMIT", "size"),
        ("(1, 5)", "(1, 6)"),
        ("strip()", "title()"),
        (".lower())", ")"),
        ("    total += len", "    # tal += len"),
        ("tracer.capture()", "tracer.capture"),
        ("def build", "\ndef build"),
    ],
)
def test_an_edit_is_a_change_also_beneath_a_tool(tmp_path, old, new, instrumented):
    path = write_source(tmp_path / "model.py", MODULE)
    origin = origin_from(path, instrumented=instrumented)
    path.write_text(MODULE.replace(old, new))
    assert lines_of(origin)[-1] == CHANGED


def test_a_step_of_a_chain_that_is_commented_out_is_a_change(tmp_path):
    source = MODULE.replace(".strip().lower()", "\n        .strip()\n        .lower()\n    ")
    path = write_source(tmp_path / "model.py", source)
    origin = origin_from(path)
    path.write_text(source.replace("  .strip", "# .strip"))
    assert lines_of(origin)[-1] == CHANGED


def test_no_edit_of_a_word_passes_for_a_tool(tmp_path):
    choose = random.Random(0).choice
    start, end = MODULE.index("    total +="), MODULE.index("class Model")
    words = list(re.compile(r"\w+|\S").finditer(MODULE, start, end))
    replacements = [word[0] for word in words] + ["", "None", "[]", "-"]
    for number in range(100):
        word, new = choose(words), choose(replacements)
        path = write_source(tmp_path / f"model{number}.py", MODULE)
        origin = origin_from(path)
        path.write_text(MODULE[: word.start()] + new + MODULE[word.end() :])
        assert lines_of(origin)[-1] == (LINES[-1] if new == word[0] else CHANGED), (word, new)


@pytest.mark.slow
@pytest.mark.parametrize(
    "hook",
    [
        pytest.param("import typeguard; typeguard.install_import_hook('app')", marks=needs("typeguard")),
        pytest.param("import beartype.claw; beartype.claw.beartype_package('app')", marks=needs("beartype")),
    ],
)
def test_the_import_hook_of_a_type_checker(tmp_path, hook):
    write_source(tmp_path / "app/__init__.py", "")
    # The file is written late, so that its age does not vouch for it.
    program = f"import tracer\n{hook}\nopen('app/model.py', 'w').write({MODULE + SHOW!r})\nimport app.model"
    done = run_python(write_source(tmp_path / "main.py", program), cwd=tmp_path)
    assert done.stdout == f"{LINES}\n"


@pytest.mark.slow
@needs("kernprof")
def test_line_profiler(tmp_path):
    write_source(tmp_path / "model.py", MODULE + SHOW)
    done = run_python("-m", "kernprof", "-l", "--prof-imports", "-p", "model.py", "model.py", cwd=tmp_path)
    assert done.stdout.startswith(f"{LINES}\n")
