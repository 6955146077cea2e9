"""What the program can see of a report on its exception: with notes, the note; without, nothing."""

import copy
import dataclasses
import gc
import json
import marshal
import pickle
import traceback
import tracemalloc
import weakref
import xmlrpc.client

import pytest

import tracer
from tests.support import Node, blamed_line, caught, evaluate, fail, note_of, run_python, write_source


class FromVars(Exception):
    def __init__(self, key="k"):
        self.key = key

    def __str__(self):
        return json.dumps(vars(self))


@dataclasses.dataclass(frozen=True, slots=True)
class FrozenSlots(Exception):
    code: int


@dataclasses.dataclass(frozen=True)
class FrozenEmpty(Exception):
    pass


class OwnState(Exception):
    def __setstate__(self, state):
        self.code = state["code"]


class OwnStateOfAnOSError(OSError):
    __setstate__ = OwnState.__setstate__


class ExpectsNoState(Exception):
    def __reduce__(self):
        maker, args = super().__reduce__()
        return maker, args


class LooksInADict(Exception):
    def __getattr__(self, name):
        return {}[name]


class StoresElsewhere(Exception):
    def __init__(self):
        vars(self)["fields"] = {}

    def __setattr__(self, name, value):
        self.fields[name] = value


class RefusesNotes(Exception):
    def add_note(self, note):
        raise TypeError


def with_a_tuple_of_notes():
    error = ValueError()
    error.__notes__ = ("mine",)
    return error


ORDINARY = [lambda: KeyError("k"), lambda: OSError(2, "gone", "file"), FromVars]
REFUSING = [
    lambda: FrozenSlots(7),
    FrozenEmpty,
    OwnState,
    OwnStateOfAnOSError,
    ExpectsNoState,
    LooksInADict,
    StoresElsewhere,
    RefusesNotes,
    with_a_tuple_of_notes,
]


@pytest.fixture
def traced():
    with tracer.trace(notes=True):
        yield


def failed(error):
    return caught(evaluate, Node(lambda: fail(error)))


def as_seen(error):
    """By plain reduction, since `distributed` changes how exceptions pickle once it is imported."""
    maker, args, *state = pickle.loads(pickle.dumps(error.__reduce__()))
    copies = [maker(*args)]
    if state:
        copies[0].__setstate__(*state)
    return [(str(each), repr(each), each.args, dict(vars(each))) for each in [error, *copies]]


@pytest.mark.parametrize("notes", [False, "printed"])
@pytest.mark.parametrize("make", ORDINARY + REFUSING)
def test_without_notes_the_exception_and_its_copies_are_as_untraced(make, notes):
    with tracer.trace(notes=notes):
        error = failed(make())
    assert blamed_line(error).startswith("return caught(evaluate")
    assert as_seen(error) == as_seen(make())


@pytest.mark.parametrize("make", ORDINARY + REFUSING)
def test_by_default_a_pickle_has_the_same_bytes_also_after_printing(make):
    rich = pytest.importorskip("rich.traceback")
    with tracer.trace():
        error = failed(make())
        assert "was built here:" in note_of(error)
        if make is not LooksInADict:  # which rich itself cannot print
            assert "was built here:" in rich.Traceback.extract(type(error), error, None).stacks[0].notes[-1]
    assert pickle.dumps(error.__reduce__()) == pickle.dumps(make().__reduce__())


def test_the_state_goes_with_its_exception_also_in_a_cycle():
    class Held:
        def __call__(self):
            return None

    held, error = Held(), ValueError()
    held.error, is_alive = error, weakref.ref(held)
    tracer.attach(error, held, label="op")
    del held
    assert is_alive()
    del error
    gc.collect()
    assert not is_alive()


@pytest.mark.parametrize("make", REFUSING)
def test_an_exception_that_refuses_notes_has_its_note_printed(traced, make):
    error = failed(make())
    assert "".join(traceback.format_exception(error)).count("was built here:") == 1
    assert as_seen(error) == as_seen(make())


@pytest.mark.parametrize("make", ORDINARY)
def test_with_notes_only_the_notes_differ_and_copies_are_explained(traced, make):
    error = failed(make())
    for each in (error, copy.copy(error), copy.deepcopy(error), pickle.loads(pickle.dumps(error))):
        assert vars(each) == vars(make()) | {"__notes__": [note_of(error)]}
        assert tracer.explain(each).to_dict() == tracer.explain(error).to_dict()


def test_another_process_explains_it_from_the_note(tmp_path):
    program = """
        import pickle, sys, tracer
        def at(*lines):
            return tracer.Origin.from_frames([("a, b.py", line, "f", f"step({line})") for line in lines])
        if sys.argv[1] == "save":
            tracer.trace(notes=True).start()
            errors = ValueError(), ValueError(), ValueError()
            tracer.attach(errors[0], at(1, 2), label="add(a, b)", details={"row": 7})
            tracer.attach(errors[1], [at(1, 2), at(1, 3), None], label="step", labels=["cast", "sum", "?"])
            tracer.attach(errors[2], None, label="mul")
            pickle.dump(errors, open("errors", "wb"))
        else:
            errors = pickle.load(open("errors", "rb"))
        for report in map(tracer.explain, errors):
            data = report.to_dict()
            print(report.certain, data["origins"], data["omitted"], data.get("labels", report.label), report)
        print(str(tracer.explain(errors[0]).details["row"]))
    """
    script = write_source(tmp_path / "main.py", program)
    saved, loaded = (run_python(script, word, cwd=tmp_path) for word in ("save", "load"))
    assert (loaded.stdout, loaded.stderr) == (saved.stdout, "")
    assert "['cast', 'sum']" in saved.stdout


def test_the_programs_notes_stay_also_if_they_are_forwarded(traced):
    class Remote(Exception):
        def __getattr__(self, name):
            return getattr(self.args[0], name)

    cause = ValueError()
    cause.add_note("row 7")
    error = failed(Remote(cause))
    assert error.__notes__ == ["row 7", str(tracer.explain(error))]
    assert cause.__notes__ == ["row 7"]


def test_a_dict_that_the_program_holds_stays_the_exceptions():
    error = FromVars()
    held = vars(error)
    with tracer.trace(notes=False):
        failed(error)
    assert vars(error) is held
    assert tracer.explain(error).certain


def test_serialisers_that_go_by_the_exact_type_take_its_vars():
    with tracer.trace(notes="printed"):
        error = failed(FromVars())
    assert type(vars(error)) is dict
    assert marshal.loads(marshal.dumps(vars(error))) == {"key": "k"}
    assert xmlrpc.client.dumps((vars(error),)) == xmlrpc.client.dumps(({"key": "k"},))
    assert pytest.importorskip("yaml").safe_dump(vars(error)) == "key: k\n"


def test_candidates_from_another_process_do_not_borrow_an_earlier_ops_certainty(traced):
    def at(line):
        return tracer.Origin.from_frames([("a.py", line, "f", f"step({line})")])

    error = caught(fail)
    tracer.attach(error, at(1), label="first", is_job=True)
    tracer.attach(error, [at(2), at(3)], label="second", is_job=True)
    arrived = ValueError()
    arrived.add_note(note_of(error).replace("a.py", "elsewhere.py"))
    data = tracer.explain(arrived).to_dict()
    assert (data["certain"], [frames[0]["lineno"] for frames in data["origins"]]) == (False, [2, 3])
    assert [(other["label"], other["certain"]) for other in data["others"]] == [("first", True)]


def test_a_report_can_be_pickled(traced):
    report = tracer.explain(failed(ValueError()))
    assert pickle.loads(pickle.dumps(report)).to_dict() == report.to_dict()


@pytest.mark.parametrize("notes", [True, "printed"])
@pytest.mark.fresh_process
def test_a_kept_failure_grows_by_less_than_500_bytes(notes):
    def bytes_for_each():
        node = Node(fail)
        caught(evaluate, node)
        gc.collect()
        before = tracemalloc.get_traced_memory()[0]
        kept = [caught(evaluate, node) for _ in range(1000)]
        return (tracemalloc.get_traced_memory()[0] - before) / len(kept)

    tracemalloc.start()
    try:
        untraced = bytes_for_each()
        with tracer.trace(notes=notes):
            traced = bytes_for_each()
    finally:
        tracemalloc.stop()
    assert 0 < traced - untraced < 500
