"""A line of source is shown only if it is the line that ran."""

import importlib
import linecache
import os
import sys
import warnings
import zipfile

import pytest

import tracer
from tests.support import caught, eager_frames, fail, lines_of, run_python, write_source

SOURCE = "def build(leaf):\n    return (leaf(), 'é')[0]\n"
LINE = "return (leaf(), 'é')[0]"
CHANGED = "<the source has changed since it was loaded>"


def last_line(module):
    return lines_of(module.build(tracer.capture))[-1]


@pytest.mark.parametrize(
    "data",
    [
        SOURCE.encode("utf-8-sig"),
        SOURCE.replace("\n", "\r\n").encode(),
        ("# coding: latin-1\n" + SOURCE).encode("latin-1"),
        ("\f\n# \u2028\n" + SOURCE.replace("    ", "\t").rstrip()).encode(),
    ],
    ids=["BOM", "CRLF", "latin-1", "odd white space"],
)
def test_any_form_of_file_reads_as_in_a_traceback(load, data):
    model = load("model", data)
    expected = eager_frames(caught(model.build, fail), model.__file__)
    assert LINE in expected
    assert model.build(tracer.capture).format().endswith(expected)


def test_missing_source_leaves_the_file_and_line(load):
    model = load("model", SOURCE)
    os.remove(model.__file__)
    assert model.build(tracer.capture).format().endswith(f'  File "{model.__file__}", line 2, in build\n')


@pytest.mark.parametrize("edited", ["\n" + SOURCE, SOURCE.replace("é", "è"), "def (", "#\n", SOURCE + "\0"])
def test_changed_source_is_not_shown(load, importable, edited):
    model = load("model", SOURCE)
    status = os.stat(model.__file__)
    os.utime(importable("model", edited.encode()), ns=(status.st_atime_ns, status.st_mtime_ns))
    origin = model.build(tracer.capture)
    assert lines_of(origin)[-1] in (CHANGED, "")
    assert origin.location() == (model.__file__, 2)


def test_changed_source_is_said_to_be_so(load, importable):
    model = load("model", SOURCE)
    importable("model", "x = 1\n" + SOURCE)
    origin = model.build(tracer.capture)
    with tracer.trace(context=2):
        assert origin.format().endswith(f"line 2, in build\n    {CHANGED}\n")
    assert origin.to_dicts()[-1]["source"] is None


def test_an_edit_elsewhere_in_the_file_does_not_matter(load, importable):
    model = load("model", SOURCE)
    importable("model", SOURCE + "more = 1\n")
    assert last_line(model) == LINE


def test_a_generator_based_coroutine_is_not_taken_for_changed(load):
    model = load("model", "import types\n@types.coroutine\ndef build(leaf): yield leaf()")
    assert lines_of(next(model.build(tracer.capture)))[-1] == "def build(leaf): yield leaf()"


def test_after_a_reload_only_new_origins_have_source(load, importable):
    model = load("model", SOURCE)
    old = model.build(tracer.capture)
    importable("model", "def build(leaf):\n    return leaf()\n")
    assert last_line(importlib.reload(model)) == "return leaf()"
    assert lines_of(old)[-1] == CHANGED


def test_the_check_does_not_repeat_the_warnings_of_the_source(load):
    with pytest.warns(SyntaxWarning):
        model = load("model", SOURCE + "same = build is 1\n")
    filters = list(warnings.filters)
    assert last_line(model) == LINE
    assert warnings.filters == filters


def write_zip(path, source):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("zipped.py", source)


@pytest.fixture
def zipped(tmp_path, monkeypatch):
    write_zip(tmp_path / "app.zip", SOURCE)
    monkeypatch.syspath_prepend(tmp_path / "app.zip")
    yield importlib.import_module("zipped")
    del sys.modules["zipped"]


def test_source_in_a_zip_file(zipped):
    assert last_line(zipped) == LINE


def test_a_replaced_zip_file_is_not_trusted(zipped, tmp_path):
    write_zip(tmp_path / "app.zip", SOURCE.replace("leaf", "twig"))
    assert last_line(zipped) == CHANGED


def test_a_truncated_zip_file_is_missing_source(zipped, tmp_path):
    (tmp_path / "app.zip").write_bytes(b"")
    assert last_line(zipped) == ""


def test_a_notebook_cell_is_read_from_linecache(monkeypatch):
    cell = "x = 1\nfound = capture()\n"
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(cell), None, cell.splitlines(True), "<cell 1>"))
    namespace = {"capture": tracer.capture}
    exec(compile(cell.replace("x = 1", ""), "<cell 1>", "exec"), namespace)
    assert lines_of(namespace["found"])[-1] == "found = capture()"


def test_code_that_borrows_a_file_name_does_not_borrow_its_text(tmp_path):
    path = write_source(tmp_path / "real.py", "unrelated()\n")
    origin = eval(compile("capture()", path, "eval"), {"capture": tracer.capture})
    assert lines_of(origin)[-1] == CHANGED


def test_generated_code_does_not_show_the_lines_of_its_template(tmp_path):
    template = write_source(tmp_path / "page.html", "<p>unrelated</p>\n")
    program = f"""
        import time
        time.sleep(0.05)  # so that the template is older than the tracer
        import tracer
        print(repr(eval(compile("tracer.capture()", {str(template)!r}, "eval")).to_dicts()[-1]["source"]))
    """
    assert run_python(write_source(tmp_path / "main.py", program)).stdout == "''\n"


def test_a_script_without_a_suffix_shows_its_lines(tmp_path):
    script = write_source(tmp_path / "tool", "import tracer\nprint(tracer.capture().frames()[-1].line)\n")
    assert run_python(script).stdout == "print(tracer.capture().frames()[-1].line)\n"


def test_exec_does_not_borrow_the_text_of_the_command_line():
    result = run_python("-c", "import tracer; print(repr(eval('tracer.capture()').frames()[-1].line))")
    assert result.stdout == "''\n"


def test_nothing_is_read_or_formatted_before_a_failure(tmp_path):
    program = """
        import sys, tracer

        @tracer.builds
        class Node:
            def __init__(self): pass

        seen = []
        with tracer.trace():
            sys.addaudithook(lambda event, args: event in ("open", "import") and seen.append(args[0]))
            origin = tracer.origin_of(tracer.runs("node")(lambda node: node)(Node()))
        print(origin.location()[1], seen)
    """
    assert run_python(write_source(tmp_path / "program.py", program)).stdout == "10 []\n"
