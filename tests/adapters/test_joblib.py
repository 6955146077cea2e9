import threading
import weakref

import pytest

import tracer
from tests.support import blamed_line, caught, lines_of, run_python, warns_once

joblib = pytest.importorskip("joblib")
Parallel, delayed = joblib.Parallel, joblib.delayed

IN_PROCESS = [{"n_jobs": 1}, {"n_jobs": 2, "backend": "threading", "batch_size": 1}]


class Table:
    """An argument that the adapter must not keep alive."""


def refuse(*args, **keywords):
    raise ValueError


def parse_all(texts, options):
    return list(Parallel(**options)(delayed(int)(text) for text in texts))


@pytest.mark.parametrize(
    "options",
    [
        *IN_PROCESS,
        {"n_jobs": 2},
        {"n_jobs": 2, "backend": "threading", "return_as": "generator"},
        {"n_jobs": 2, "backend": "threading", "pre_dispatch": "all"},
    ],
)
def test_early_and_late_calls_of_a_generator_have_the_same_traceback(traced, options):
    texts = [["x"], ["1"] * 60 + ["x"]]
    early, late = [tracer.explain(caught(parse_all, each, options)).origin for each in texts]
    assert [frame.name for frame in late.frames()][-2:] == ["caught", "parse_all"]  # as a comprehension
    assert late.format() == early.format()


def test_a_parallel_that_is_used_again_shows_its_latest_caller(traced):
    def second(parallel):
        parallel(delayed(int)(text) for text in ["1"] * 60 + ["x"])

    with Parallel(2, "threading") as parallel:
        parallel(delayed(int)(text) for text in ["1"] * 60)
        origin = tracer.explain(caught(second, parallel)).origin
    assert [frame.name for frame in origin.frames()][-2:] == ["caught", "second"]


@pytest.mark.parametrize("options", IN_PROCESS)
def test_calls_with_keywords_are_certain(traced, options):
    table = Table()
    small_keywords = [delayed(refuse)(table, mode="fast", retries=3)]
    assert blamed_line(caught(Parallel(**options), small_keywords)).startswith("small_keywords =")
    small_args = [delayed(refuse)("a.csv", into=table)]
    assert blamed_line(caught(Parallel(**options), small_args)).startswith("small_args =")
    yielded = (delayed(refuse)(each, into=table) for each in [table])
    assert blamed_line(caught(Parallel(**options), yielded)).startswith("yielded =")


@pytest.mark.parametrize("options", IN_PROCESS)
def test_a_call_that_could_be_anothers_double_is_a_candidate(traced, options):
    listed = [delayed(refuse)(Table(), into=Table())]
    report = tracer.explain(caught(Parallel(**options), listed))
    assert not report.certain
    assert lines_of(report.origins[0])[-1].startswith("listed =")


def addresses(call):
    return id(call[1]), id(call[2])


def double_of_a_freed_call(first, value):
    """Python hands out the tuple and the dict that were freed last."""
    for _ in range(20):
        freed = addresses(delayed(refuse)(first, key=value))
        doubles = [(refuse, (first,), {"key": value}) for _ in range(20)]
        tuples = [args for _, args, _ in doubles if id(args) == freed[0]]
        dicts = [keywords for _, _, keywords in doubles if id(keywords) == freed[1]]
        if tuples and dicts:
            return refuse, tuples[0], dicts[0]
        del doubles, tuples, dicts
    return None


@pytest.mark.parametrize("options", IN_PROCESS)
@pytest.mark.parametrize("given_as", [list, lambda calls: (call for call in calls)])
def test_a_tuple_at_the_addresses_of_a_freed_call_is_not_certainly_that_call(traced, options, given_as):
    double = double_of_a_freed_call(Table(), Table())
    assert not tracer.explain(caught(Parallel(**options), given_as([double]))).certain


@pytest.mark.parametrize(("first", "value"), [(1, 2), (Table(), "text"), (1, Table())])
def test_no_tuple_gets_the_addresses_of_a_call_with_small_arguments(traced, first, value):
    assert double_of_a_freed_call(first, value) is None


@pytest.mark.parametrize("options", IN_PROCESS)
def test_a_generator_that_also_yields_other_tuples_proves_nothing(traced, options):
    def two_yields(table):
        yield delayed(refuse)(table, into=table)
        yield int, (), {}

    either = ((int, (), {}) if each is None else delayed(refuse)(each, into=each) for each in [Table()])
    assert not tracer.explain(caught(Parallel(**options), either)).certain
    assert not tracer.explain(caught(Parallel(**options), two_yields(Table()))).certain


def test_no_argument_is_kept_alive(traced):
    table = Table()
    alive = weakref.ref(table)
    delayed(refuse)(table)
    delayed(refuse)(1, into=table)
    delayed(refuse)(table, into=[table])
    del table
    assert alive() is None


def test_a_generator_that_fails_on_a_pools_thread_blames_no_call(traced):
    def calls():
        while threading.current_thread() is threading.main_thread():
            yield delayed(int)("1")
        raise KeyError

    error = caught(Parallel(2, "threading"), calls())
    assert type(error) is KeyError
    assert tracer.explain(error) is None


def test_every_private_name_is_there():
    listed = run_python("-m", "tracer", "adapters", "joblib")
    assert listed.stdout.splitlines()[-1].split() == ["joblib", joblib.__version__, "fit"]


def test_a_renamed_method_turns_the_adapter_off(monkeypatch):
    monkeypatch.setattr(Parallel, "_dispatch", lambda self, batch: None)
    with warns_once("joblib is off", "_dispatch"), tracer.trace():
        assert tracer.explain(caught(Parallel(1), [delayed(refuse)()])) is None
