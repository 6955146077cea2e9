"""What users stored with a release opens, whole. The `store.py` of its day wrote each folder here."""

import json
import pickle
from pathlib import Path

import pytest

import executor
import tracer
from tests.support import caught, lines_of, run_python

HERE = Path(__file__).parent


def each(*patterns):
    """Runs a test on each stored file of that name. An older release has fewer kinds of file."""
    paths = [path for pattern in patterns for path in sorted(HERE.glob(f"*/{pattern}"))]
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def stored(path):
    return pickle.loads(path.read_bytes())


def expected(path):
    return json.loads(path.with_name("expected.json").read_text(encoding="utf-8"))[path.stem]


def records_in(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@each("origin.pickle")
def test_an_origin(path):
    origin = stored(path)
    assert type(origin) is tracer.Origin
    assert origin.to_dicts() == expected(path)
    assert origin.location() == ("shop.py", 6)
    assert ("<frozen _collections_abc>", "get") in origin.calls()
    assert pickle.loads(pickle.dumps(origin)) == origin


@each("graph.pickle")
def test_a_pickled_graph(path):
    assert stored(path).compute({"x": [1, 2, 3, 4]}).tolist() == [2, 3, 4, 5]


@each("model.graph")
def test_a_saved_graph_runs_and_has_its_origins(path):
    outputs = executor.load(path)
    results = executor.run(outputs, {"x": [1.0, 2.0, 3.0, 4.0]})
    assert results["small"].tolist() == [0.25, 0.5, 0.75, 1]
    assert [array.tolist() for array in results["pair"]] == [[0.5, 1, 1.5, 2], [4, 3, 2, 1]]
    error = caught(outputs["small"].compute, {"x": [1.0, 2.0, 3.0]})
    assert lines_of(tracer.explain(error).origin)[-1] == "return x * np.ones(4)"


@each("certain.pickle", "candidates.pickle", "labelled.pickle", "shared.pickle")
def test_an_explained_exception(path):
    error = stored(path)
    report = tracer.explain(error)
    assert report.to_dict() == expected(path)
    assert str(report) == error.__notes__[-1]
    assert [origin.to_dicts() for origin in report.origins] == expected(path)["origins"]


@each("certain.pickle")
def test_an_explained_exception_keeps_its_note_on_its_way_through_an_op(path):
    error = stored(path)
    tracer.attach(error, tracer.capture(), label="outer")
    assert lines_of(tracer.explain(error).origin)[-1] == "return x * np.ones(4)"
    assert len(error.__notes__) == 1


@each("*-report.pickle")
def test_a_report(path):
    report = stored(path)
    assert type(report) is tracer.Report
    assert report.to_dict() == expected(path)
    assert str(report) == expected(path)["note"]


@each("reports.jsonl")
def test_report_lines_keep_their_keys_and_give_back_their_origins(path, tmp_path):
    old = records_in(path)[0]
    origin = tracer.Origin.from_frames(old["origins"][0])
    with tracer.trace(report=tmp_path / "new"):
        tracer.attach(ValueError(), origin, label=old["label"])
    (new,) = records_in(tmp_path / "new")
    assert {key: type(new[key]) for key in old} == {key: type(value) for key, value in old.items()}
    assert (new["origins"], new["label"]) == (old["origins"], old["label"])


@each("summary.txt")
def test_a_report_file_is_summarised_as_its_release_did(path):
    reports = path.with_name("reports.jsonl")
    keys = {key for record in records_in(reports) for key in record}
    assert keys >= {"left_out", "last_time", "related", "others", "labels", "signal"}
    done = run_python("-m", "tracer", "report", reports)
    assert (done.stdout, done.stderr) == (path.read_text(encoding="utf-8"), "")
