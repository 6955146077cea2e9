"""Recording and diagnosis leave the program as it was."""

import functools
import gc
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import threading
import warnings
import weakref

import pytest

import tracer
from tests.support import blamed_line, caught, note_of

pl = pytest.importorskip("polars", reason="Polars is not installed")
np = pytest.importorskip("numpy")


@pytest.fixture(autouse=True)
def as_in_a_new_process(monkeypatch):
    monkeypatch.setattr("tracer.adapters.polars.functions._a_type_hides_a_function", False)


def table():
    return pl.LazyFrame({"n": [1, 2], "text": ["1", "x"]})


USES = {
    "untyped": lambda lf, spy: lf.with_columns(pl.col("n").map_batches(spy)),
    "typed": lambda lf, spy: lf.with_columns(pl.col("n").map_batches(spy, return_dtype=pl.Int64)),
    "in a type": lambda lf, spy: lf.with_columns(
        pl.col("n").replace_strict({1: 3, 2: 4}, return_dtype=pl.dtype_of(pl.col("n").map_batches(spy)))
    ),
    "sort key": lambda lf, spy: lf.sort(pl.col("n").map_batches(spy)),
    "group key": lambda lf, spy: lf.group_by(pl.col("n").map_batches(spy)).first(),
    "names": lambda lf, spy: lf.rename(spy),
    "fields": lambda lf, spy: lf.with_columns(s=pl.struct("n").name.map_fields(spy)),
    "frame": lambda lf, spy: lf.map_batches(spy),
    "default": lambda lf, spy: lf.match_to_schema(
        {"n": pl.Int64, "text": pl.String, "more": pl.Int64},
        missing_columns={"more": pl.col("n").map_batches(spy)},
    ),
    "schema": lambda lf, spy: lf.pipe_with_schema(lambda frame, schema: spy(frame)),
}


@pytest.mark.parametrize("fault", [pl.col("absent"), pl.col("text").cast(pl.Int64)], ids=["schema", "data"])
@pytest.mark.parametrize("use", USES)
def test_no_function_is_called_again(use, fault):
    def calls():
        seen = []
        lf = USES[use](table(), lambda given: seen.append(1) or given)
        error = caught(lf.with_columns(fault).collect, engine="in-memory")
        has_a_note = tracer.explain(error) is not None
        return len(seen), has_a_note

    untraced, _ = calls()
    with tracer.trace():
        assert calls() == (untraced, True)


@pytest.mark.parametrize("use", USES)
def test_nor_one_that_the_query_never_reached(traced, use):
    seen = []
    unreached = USES[use](table(), lambda given: seen.append(1) or given)
    lf = table().select("absent").join(unreached.head().head().head(), how="cross")
    seen.clear()
    assert "absent" in blamed_line(caught(lf.collect))
    assert not seen


def test_nor_one_that_was_given_before_the_trace():
    seen = []
    mapped = pl.col("n").map_batches(lambda series: seen.append(1) or series)
    with tracer.trace():
        # Polars stops at the first input, so only diagnosis could reach the function.
        broken = table().select("absent")
        error = caught(broken.join(table().with_columns(mapped + 1).head().head(), on="n").collect)
    assert "absent" in blamed_line(error)
    assert not seen


def test_a_rerun_never_runs_a_sink(tmp_path):
    path, written = tmp_path / "out.csv", []

    def refuse(batch):
        written.append(batch)
        raise OSError("full")

    with tracer.trace(rerun=True):
        sinks = [pl.LazyFrame({"n": [1]}).sink_batches(refuse, lazy=True)]
        sinks += [table().head(0).map_batches(lambda frame: frame).sink_batches(refuse, lazy=True)]
        assert tracer.explain(caught(pl.collect_all, sinks))
        assert sum(batch.height for batch in written) == 1

        # The schema error comes before anything is written, so only a second run could make the file.
        queries = [table().sink_csv(path, lazy=True), table().select("absent").sink_csv(path, lazy=True)]
        assert tracer.explain(caught(pl.collect_all, queries)).certain
        assert not path.exists()


@pytest.mark.parametrize("rerun", [False, True])
def test_diagnosis_neither_warns_nor_prints(rerun, capfd):
    def warnings_given():
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            before = list(warnings.filters)
            lf = table().join(table(), on="n", how="left", coalesce=True, suffix="2")
            lf = lf.join(table(), on=pl.col("n") + 1, coalesce=True, suffix="3")  # Polars warns of this
            tracer.explain(caught(lf.select("absent").collect))
            assert warnings.filters == before
        return len(seen)

    untraced = warnings_given()
    with tracer.trace(rerun=rerun):
        assert warnings_given() == untraced > 0
    assert capfd.readouterr() == ("", "")


def warn_on_another_thread(_):
    thread = threading.Thread(target=lambda: warnings.warn("the program's own", stacklevel=1))
    thread.start()
    thread.join()


def warn_on_a_thread_of_polars(_):
    unchecked = table().join_asof(table(), on="n", by="text")
    unchecked.collect(background=True, engine="in-memory").fetch_blocking()


def warn_in_a_finaliser(attempts):
    """The warning is in the name of whatever code the collector interrupted."""
    files = [open(os.devnull)]
    attempts.failure_of(files.clear)


@pytest.mark.parametrize("rerun", [False, True])
@pytest.mark.parametrize(
    ("warn", "words"),
    [
        (warn_on_another_thread, "the program's own"),
        (warn_on_a_thread_of_polars, "Sortedness"),
        (warn_in_a_finaliser, f"name={os.devnull!r}"),
    ],
)
def test_a_warning_that_the_program_gives_during_diagnosis_is_shown(monkeypatch, rerun, warn, words):
    from tracer.adapters.polars.attempts import Attempts

    pending = [warn]

    def in_the_middle(attempts):
        if pending:
            pending.pop()(attempts)

    monkeypatch.setattr(Attempts, "check_time", in_the_middle)
    with warnings.catch_warnings(record=True) as seen, tracer.trace(rerun=rerun):
        warnings.simplefilter("always")
        assert tracer.explain(caught(table().select("absent").collect)).certain
    assert any(words in str(each.message) for each in seen)


def test_the_search_stops_at_its_time_limit(traced, monkeypatch):
    from tracer.adapters.polars import attempts

    monkeypatch.setattr(attempts, "SECONDS", 0)
    error = caught(table().select("absent").with_columns(pl.col("n") + 1).collect)
    assert "time limit" in note_of(error)


def test_pickles_are_unchanged():
    def pickles():
        expression = pl.col("n") + 1
        lf = table().select(expression)
        return pickle.dumps(expression), pickle.dumps(lf), list(vars(expression)), list(vars(lf))

    untraced = pickles()
    with tracer.trace():
        assert pickles() == untraced


@pytest.mark.parametrize(
    ("build", "is_kept"),
    [
        (lambda lf: lf.filter(pl.col("n") > 0).group_by("n").len(), True),
        (lambda lf: lf.filter(pl.col("n") > 0).clear(1), False),
        (lambda lf: lf.select(pl.col("n").sum()).collect().lazy(), False),
        (lambda lf: pl.SQLContext(n=lf, small=table()).execute("SELECT text, n FROM small"), False),
    ],
)
def test_data_lives_as_long_as_the_query_needs_it(traced, build, is_kept):
    data = np.arange(1000)  # Polars shares this memory
    alive = weakref.ref(data)
    query = build(pl.LazyFrame({"n": data}))
    del data
    gc.collect()
    assert (alive() is not None) == is_kept
    del query
    gc.collect()
    assert alive() is None


def test_a_failed_query_can_be_mended_and_run(traced, tmp_path):
    path = tmp_path / "rows.csv"
    lf = pl.scan_csv(path)  # culprit
    assert blamed_line(caught(lf.head().collect)).endswith("# culprit")
    path.write_text("n\n1\n")
    assert lf.collect()["n"].to_list() == [1]


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="there is no SIGUSR1")
@pytest.mark.parametrize("rerun", [False, True])
def test_a_trial_does_not_swallow_the_exception_of_a_signal(rerun):
    from tracer.adapters.polars.attempts import Attempts

    def time_out(number, frame):
        raise TimeoutError

    before = signal.signal(signal.SIGUSR1, time_out)
    try:
        with tracer.trace(), pytest.raises(TimeoutError):
            Attempts(rerun=rerun).failure_of(functools.partial(signal.raise_signal, signal.SIGUSR1))
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="there is no SIGUSR1")
def test_nor_that_of_a_handler_in_the_standard_library(traced):
    from tracer.adapters.polars.attempts import Attempts

    before = signal.signal(signal.SIGUSR1, os.path.relpath)  # which refuses a number
    try:
        with pytest.raises(TypeError):
            Attempts(rerun=False).failure_of(functools.partial(signal.raise_signal, signal.SIGUSR1))
    finally:
        signal.signal(signal.SIGUSR1, before)


READS_A_PIPE = """
import sys, threading, polars as pl, tracer
threading.Thread(target=lambda: open(sys.argv[1], "w").close(), daemon=True).start()
with tracer.trace():
    pl.scan_csv(sys.argv[1]).head().collect()
"""


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_named_pipe_is_not_opened_again(tmp_path):
    os.mkfifo(tmp_path / "rows.csv")
    command = [sys.executable, "-c", READS_A_PIPE, tmp_path / "rows.csv"]
    assert "file: rows.csv" in subprocess.run(command, capture_output=True, text=True, timeout=60).stderr


def test_a_trial_draws_no_random_numbers():
    def next_draw():
        pl.set_random_seed(1)
        lf = table().with_columns(pl.col("n").shuffle(), pl.col("n").sample(2).alias("some"))
        tracer.explain(caught(lf.filter(pl.col("text") == 1).collect, engine="in-memory"))
        return pl.select(pl.int_range(50).shuffle()).to_series().to_list()

    untraced = next_draw()
    with tracer.trace():
        assert next_draw() == untraced


def test_operands_go_with_their_expression(traced):
    gc.disable()
    try:
        operand = pl.col("text").str.strip_chars()
        alive = weakref.ref(operand)
        built = pl.concat_str(pl.when(pl.col("n") > 0).then(each) for each in [operand]).str.len_chars()
        del operand
        assert alive() is not None
        del built
        assert alive() is None
    finally:
        gc.enable()


def test_diagnosis_calls_nothing_that_tests_often_mock(traced, tmp_path, monkeypatch):
    (tmp_path / "a.parquet").write_text("this is no Parquet file")
    lf = pl.scan_parquet(tmp_path / "*.parquet").head()
    callers = set()

    def watched(function):
        """It still works, since the threads of other tests' clusters call it too."""
        return lambda *args, **keywords: callers.add(threading.get_ident()) or function(*args, **keywords)

    with monkeypatch.context() as patch:
        for name in ("os.scandir", "os.listdir", "os.path.basename", "os.path.isdir", "time.monotonic"):
            patch.setattr(name, watched(pkgutil.resolve_name(name)))
        report = tracer.explain(caught(lf.collect))
        assert report.details == {"file": "a.parquet"}
    assert threading.get_ident() not in callers


def test_a_struct_with_two_fields_of_one_name_causes_no_panic(traced, capfd):
    lf = table().with_columns(pair=pl.struct("n", "text").struct.rename_fields(["x", "x"]))
    error = caught(lf.select(pl.col("text").cast(pl.Int8) + 1).collect)
    assert tracer.explain(error) is not None
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("is_explained", [False, True])
@pytest.mark.parametrize("name", ["qty", "missing"])
def test_a_handled_failure_keeps_no_data_alive(name, is_explained):
    def attempt():
        values = np.full(1000, 1000)
        query = pl.LazyFrame({"qty": values}).select(pl.col(name).cast(pl.Int8) + 1)
        try:
            query.collect()
        except pl.exceptions.PolarsError as error:
            if is_explained:
                assert tracer.explain(error).certain
        return weakref.ref(values)

    gc.disable()
    try:
        with tracer.trace():
            assert attempt()() is None
    finally:
        gc.enable()
