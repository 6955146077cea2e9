"""attach(), the note, and the other places where a report goes."""

import asyncio
import concurrent.futures
import json
import os
import traceback
import weakref
from dataclasses import dataclass

import pytest

import tracer
from tests.support import (
    Node,
    caught,
    evaluate,
    fail,
    note_of,
    run_python,
    warns_once,
    write_source,
)


def at(line, text="x = a + b"):
    return tracer.Origin.from_frames([("model.py", line, "build", text)])


def attached(origins, label="add", **options):
    error = ValueError("secret")
    tracer.attach(error, origins, label=label, **options)
    return error


def test_the_note():
    assert note_of(attached(at(3), "add(float64[10], float64[9])", details={"run": 2})) == (
        "\nThe failing operation, add(float64[10], float64[9]), was built here:\n"
        "Traceback (most recent call last):\n"
        '  File "model.py", line 3, in build\n'
        "    x = a + b\n"
        "run: 2"
    )


def test_the_report():
    error = ValueError()
    report = tracer.attach(error, [at(3)], label="add", details={"shape": (2, 3)})
    assert (report.label, report.certain, report.origin, report.origins) == ("add", True, at(3), (at(3),))
    assert report.details == {"shape": [2, 3]}
    assert str(report) == str(tracer.explain(error)) == note_of(error)
    frame = {"filename": "model.py", "lineno": 3, "name": "build", "source": "x = a + b"}
    assert report.to_dict() == {
        "label": "add",
        "certain": True,
        "origins": [[frame | {"end_lineno": 3, "colno": None, "end_colno": None}]],
        "omitted": 0,
        "details": {"shape": [2, 3]},
        "note": note_of(error),
    }
    report.to_dict()["origins"].clear()
    assert report.origin == at(3)


def test_details_become_strict_json():
    details = {"loss": float("nan"), "rate": 0.5, "type": int, "sizes": {1: (float("-inf"), None)}}
    text = json.dumps(tracer.explain(attached(at(1), details=details)).to_dict(), allow_nan=False)
    expected = {"loss": "nan", "rate": 0.5, "type": "<class 'int'>", "sizes": {"1": ["-inf", None]}}
    assert json.loads(text)["details"] == expected


def test_the_exception_is_otherwise_as_it_was(traced):
    error, cause, context = KeyError("secret"), OSError(), TypeError()
    error.__cause__, error.__context__ = cause, context
    assert caught(evaluate, Node(lambda: fail(error))) is error
    assert (error.args, str(error)) == (("secret",), "'secret'")
    assert (error.__cause__, error.__context__) == (cause, context)
    names = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
    assert names == ["caught", "evaluate", "<lambda>", "fail"]
    assert vars(error) == {}
    assert "secret" not in note_of(error)


def test_a_report_does_not_keep_its_op_alive(traced):
    node = Node(fail)
    reference, report = weakref.ref(node), tracer.explain(caught(evaluate, node))
    del node
    assert report.certain
    assert reference() is None


def test_an_error_that_is_no_ops_has_no_report(traced):
    error = caught(Node)
    assert (tracer.explain(error), tracer.explain(None), vars(error)) == (None, None, {})


class EndOfData(Exception):
    __tracer_control_flow__ = True


@pytest.mark.parametrize(
    "error",
    [
        *(KeyboardInterrupt(), SystemExit(), GeneratorExit(), StopIteration(), StopAsyncIteration()),
        *(asyncio.CancelledError(), concurrent.futures.CancelledError(), EndOfData()),
        BaseExceptionGroup("", [asyncio.CancelledError()]),
    ],
    ids=repr,
)
def test_control_flow_gets_no_note(traced, error):
    assert caught(evaluate, Node(lambda: fail(error))) is error
    assert vars(error) == {}


def test_a_subclass_can_opt_out_of_being_control_flow():
    class Truncated(EndOfData):
        __tracer_control_flow__ = False

    assert tracer.attach(Truncated(), at(1), label="read").certain


def test_a_group_is_explained_only_if_a_member_is_not():
    assert tracer.attach(ExceptionGroup("", [attached(at(1))]), at(2), label="gather") is None
    assert tracer.attach(ExceptionGroup("", [attached(at(1)), OSError()]), at(2), label="gather").certain


def test_a_frozen_exception_gets_its_note(traced):
    @dataclass(frozen=True)
    class Refusal(Exception):
        code: int

    error = caught(evaluate, Node(lambda: fail(Refusal(1))))
    assert error == Refusal(1)
    assert "was built here:" in "".join(traceback.format_exception(error))


def test_an_explained_exception_unpickles_without_the_tracer(tmp_path):
    # In a process of its own, since `distributed` changes how exceptions pickle.
    source = """
        import pickle, tracer
        from tests.support import Node, caught, evaluate, fail, note_of
        with tracer.trace(notes=True), open("error", "wb") as file:
            pickle.dump(error := caught(evaluate, Node(fail)), file)
        print(note_of(error))
    """
    note = run_python(write_source(tmp_path / "main.py", source), cwd=tmp_path).stdout
    program = "import pickle; print(*pickle.load(open('error', 'rb')).__notes__)"
    assert "was built here" in note
    assert run_python("-I", "-S", "-c", program, cwd=tmp_path).stdout == note


def test_five_candidates_are_shown_and_the_rest_counted():
    error = attached(map(at, range(1, 9)))
    report, note = tracer.explain(error), note_of(error)
    assert (report.certain, report.origin, len(report.origins)) == (False, None, 5)
    assert (note.count("may have been built here:\n"), note.count("was built here")) == (5, 0)
    assert "in short:\n  model.py:6: add\n  model.py:7: add\n  model.py:8: add\nTo tell them apart" in note
    assert report.to_dict()["omitted"] == 3
    assert "\n74 more not shown. To tell" in note_of(attached(map(at, range(1, 100))))


def test_a_related_place_alone_is_a_report():
    error = ValueError()
    tracer.attach(error, None, label="a job", related={"It was put here:": at(1)})
    assert tracer.explain(error).related == {"It was put here:": at(1)}
    assert note_of(error).startswith("\nThe failing operation is a job.\nIt was put here:\n")


def test_equal_candidates_are_one_certain_origin():
    assert tracer.explain(attached([at(1), at(1)])).origin == at(1)


def test_one_origin_can_be_uncertain():
    assert "may have been built here:" in note_of(attached(at(1), certain=False))


def test_a_candidate_without_an_origin_is_counted():
    note = note_of(attached([at(1), None]))
    assert "may have been built here:" in note
    assert "1 more not shown" in note


@pytest.mark.parametrize("origins", [None, [], [None]])
def test_an_op_without_an_origin_is_named_with_the_way_to_get_one(origins):
    note = note_of(attached(origins))
    assert "add, has no recorded origin.\nTo see the line that built it, run `python -m tracer run" in note


@pytest.mark.parametrize("candidates", [1, 5])
@pytest.mark.parametrize(("depth", "text"), [(2000, "x"), (1, "x" * 50_000), (40, "x" * 2000)], ids=range(3))
def test_the_note_has_a_cap_and_keeps_the_innermost_frame(candidates, depth, text):
    frames = [("model.py", line, "f", text) for line in range(1, depth)]
    origins = [tracer.Origin.from_frames([*frames, ("last.py", n + 1, "f", text)]) for n in range(candidates)]
    note = note_of(attached(origins, "op\n" * 9000, details=dict.fromkeys(range(99), "x" * 9000)))
    assert len(note) <= 16_000
    assert note.count('File "last.py"') == candidates
    assert ("frames are left out here]" in note) == (depth > 1)


def test_attach_never_raises_and_lets_no_other_op_take_the_blame():
    with warns_once("making a report raised TypeError"):
        error = attached(["no origin"])
    assert tracer.attach(error, at(1), label="outer") is None
    assert tracer.explain(error) is None


def test_without_notes_the_report_is_still_made(tmp_path):
    with tracer.trace(notes=False, report=tmp_path / "reports"):
        error = attached(at(1))
    assert "built here" not in "".join(traceback.format_exception(error))
    assert json.loads((tmp_path / "reports").read_text())["note"] == str(tracer.explain(error))


def test_each_report_is_appended_as_a_line_of_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reports").write_text("{}\n")
    with tracer.trace(report="reports"):
        monkeypatch.chdir(tmp_path.parent)
        errors = [caught(evaluate, Node(abs, Node(fail))), attached(at(1, "größe \udc80"))]
    _, *records = map(json.loads, (tmp_path / "reports").read_text().splitlines())
    for record, error in zip(records, errors, strict=True):
        assert isinstance(record.pop("time"), float)
        assert record == {"pid": os.getpid(), "exception": "ValueError"} | tracer.explain(error).to_dict()


@pytest.mark.parametrize("name", ["/dev/full", "missing/reports", "."])
def test_a_report_file_that_cannot_be_written_harms_nothing(tmp_path, name):
    if name == "/dev/full" and not os.path.exists(name):
        pytest.skip("this system has no /dev/full")
    seen = []
    trace = tracer.trace(report=tmp_path / name, on_report=lambda error, report: seen.append(error))
    with warns_once("cannot write the report file"), trace:
        errors = [caught(evaluate, Node(fail)) for _ in range(2)]
    assert seen == errors
    assert "was built here" in note_of(errors[1])


def test_on_report_is_called_once_for_each_failure():
    seen = []
    with tracer.trace(on_report=lambda error, report: seen.append((error, str(report)))):
        error = caught(evaluate, Node(abs, Node(fail)))
    assert seen == [(error, note_of(error))]


def test_a_broken_on_report_is_said_once():
    with warns_once("on_report raised ZeroDivisionError"), tracer.trace(on_report=lambda *_: 1 / 0):
        errors = [caught(evaluate, Node(fail)) for _ in range(2)]
    assert [(type(error), error.__context__) for error in errors] == [(ValueError, None)] * 2
    assert "was built here" in note_of(errors[1])


def test_candidates_name_their_steps_share_their_callers_and_end_with_advice():
    caller = ("model.py", 9, "main", "build()")
    origins = [tracer.Origin.from_frames([caller, ("model.py", line, "build", "step()")]) for line in (1, 2)]
    error = attached(origins, labels=["cast", "sum"], details={"row": 7}, advice="Try --rerun.")
    assert note_of(error) == (
        "\nThe failing operation is one of several, all reached from here:\n"
        "Traceback (most recent call last):\n"
        '  File "model.py", line 9, in main\n'
        "    build()\n"
        "The failing operation, cast, may have been built here:\n"
        "Traceback (most recent call last):\n"
        '  File "model.py", line 1, in build\n'
        "    step()\n"
        "The failing operation, sum, may have been built here:\n"
        "Traceback (most recent call last):\n"
        '  File "model.py", line 2, in build\n'
        "    step()\n"
        "row: 7\n"
        "Try --rerun."
    )
    assert tracer.explain(error).origins == tuple(origins)


def test_a_related_place_has_its_own_heading():
    error = attached(at(1), related={"It was changed here:": at(2, "x += 1"), "It was read here:": None})
    assert note_of(error).endswith(
        "\nIt was changed here:\nTraceback (most recent call last):\n"
        '  File "model.py", line 2, in build\n    x += 1'
    )
    with warns_once("making a report raised ValueError"):
        attached(at(1), related={"Its input was built here:": at(2)})
