"""Diagnosis waits until the note is wanted, and the world may have changed by then."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import tracer
from tests.support import blamed_line, caught, lines_of

pl = pytest.importorskip("polars", reason="Polars is not installed")
np = pytest.importorskip("numpy")


def holds_the_culprit(error):
    return any(lines_of(origin)[-1].endswith("# culprit") for origin in tracer.explain(error).origins)


def test_a_handled_failure_is_not_diagnosed(traced, monkeypatch):
    readings = []
    monkeypatch.setattr("tracer.adapters.polars.attempts.Attempts.check_time", lambda _: readings.append(1))
    error = caught(pl.LazyFrame({"n": [1]}).select("absent").head().collect)  # culprit
    assert not readings
    assert blamed_line(error).endswith("# culprit")
    assert readings


def test_diagnosis_on_another_thread_after_the_trace():
    with tracer.trace():
        lf = pl.LazyFrame({"text": ["x"]}).select(
            pl.col("text").str.contains("x").alias("a"),
            pl.col("text").str.contains("("),  # culprit
        )
        error = caught(lf.collect)
    del lf
    error.__traceback__ = None
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(blamed_line, error).result().endswith("# culprit")


def test_a_temporary_folder_may_be_gone(traced, tmp_path):
    (tmp_path / "rows.csv").write_text("n\n1\n")
    lf = pl.scan_csv(tmp_path / "rows.csv").with_columns(m=pl.col("n")).drop("n")
    error = caught(lf.select("n").collect)  # culprit
    shutil.rmtree(tmp_path)
    assert blamed_line(error).endswith("# culprit")


def swap(one, other):
    first, second = one.read_bytes(), other.read_bytes()
    one.write_bytes(second)
    other.write_bytes(first)


GOOD_ROWS = "n\n" + "1\n" * 200


@pytest.mark.parametrize("fault", ["", GOOD_ROWS + "12.5\n"], ids=["empty", "bad value"])
@pytest.mark.parametrize("change", ["swapped", "deleted", "other folder"])
def test_a_file_that_has_changed_is_no_evidence(traced, tmp_path, monkeypatch, fault, change):
    for folder, texts in {"here": (GOOD_ROWS, fault), "there": (fault, GOOD_ROWS)}.items():
        (tmp_path / folder).mkdir()
        for name, text in zip(("a.csv", "b.csv"), texts, strict=True):
            (tmp_path / folder / name).write_text(text)
    monkeypatch.chdir(tmp_path / "here")
    good = pl.scan_csv("a.csv")
    bad = pl.scan_csv("b.csv")  # culprit
    error = caught(pl.concat([good, bad]).collect)
    if change == "swapped":
        swap(tmp_path / "here/a.csv", tmp_path / "here/b.csv")
    elif change == "deleted":
        (tmp_path / "here/b.csv").unlink()
    else:
        monkeypatch.chdir(tmp_path / "there")
    assert holds_the_culprit(error)


def test_nor_is_it_named(traced, tmp_path):
    pl.DataFrame({"n": [1]}).write_parquet(tmp_path / "a.parquet")
    (tmp_path / "b.parquet").write_text("this is no Parquet file")
    error = caught(pl.scan_parquet(tmp_path / "*.parquet").collect)  # culprit
    swap(tmp_path / "a.parquet", tmp_path / "b.parquet")
    assert holds_the_culprit(error)
    assert tracer.explain(error).details.get("file") != "a.parquet"


def test_a_file_that_came_later_is_not_read(traced, tmp_path):
    path = tmp_path / "rows.csv"
    lf = pl.scan_csv(path)  # culprit
    error = caught(lf.head().collect)
    path.write_text("half")
    assert blamed_line(error).endswith("# culprit")
    path.write_text("half,whole\n1,2\n")
    assert lf.collect().columns == ["half", "whole"]


def test_too_many_files_to_watch_are_not_searched(traced, tmp_path, monkeypatch):
    monkeypatch.setattr("tracer.adapters.polars.snapshots.MOST_FILES", 2)
    for name in "abc":
        (tmp_path / f"{name}.csv").write_text(GOOD_ROWS + "12.5\n" * (name == "c"))
    error = caught(pl.scan_csv(tmp_path / "*.csv").collect)  # culprit
    assert blamed_line(error).endswith("# culprit")
    assert tracer.explain(error).details == {"file": "*.csv"}


@pytest.mark.parametrize("rerun", [False, True])
def test_data_that_was_changed_in_place_is_no_evidence(rerun):
    good, bad = np.array([1]), np.array([1000])  # Polars shares this memory
    with tracer.trace(rerun=rerun):
        first = pl.LazyFrame({"n": good}).select(pl.col("n").cast(pl.Int8))
        second = pl.LazyFrame({"n": bad}).select(pl.col("n").cast(pl.Int8))  # culprit
        error = caught(pl.concat([first, second]).collect)
        good[0], bad[0] = bad[0], good[0]
        assert holds_the_culprit(error)
        assert tracer.explain(error).certain == rerun
