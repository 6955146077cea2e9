"""What users stored with a release opens, whole. `store.py` wrote each folder here."""

import json
import pickle
from pathlib import Path

import pytest

import tracer
from tests.support import lines_of

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def stored(release, name):
    return pickle.loads((release / f"{name}.pickle").read_bytes())


def expected(release, name):
    return json.loads((release / "expected.json").read_text(encoding="utf-8"))[name]


def test_an_origin(release):
    origin = stored(release, "origin")
    assert type(origin) is tracer.Origin
    assert origin.to_dicts() == expected(release, "origin")
    assert origin.location() == ("shop.py", 6)
    assert ("<frozen _collections_abc>", "get") in origin.calls()
    assert pickle.loads(pickle.dumps(origin)) == origin


def test_a_graph(release):
    assert stored(release, "graph").compute({"x": [1, 2, 3, 4]}).tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize("name", ["certain", "candidates"])
def test_an_explained_exception(release, name):
    error = stored(release, name)
    report = tracer.explain(error)
    assert report.to_dict() == expected(release, name)
    assert str(report) == error.__notes__[-1]
    assert [origin.to_dicts() for origin in report.origins] == expected(release, name)["origins"]


def test_an_explained_exception_keeps_its_note_on_its_way_through_an_op(release):
    error = stored(release, "certain")
    tracer.attach(error, tracer.capture(), label="outer")
    assert lines_of(tracer.explain(error).origin)[-1] == "return x * np.ones(4)"
    assert len(error.__notes__) == 1


def test_report_lines_keep_their_keys_and_give_back_their_origins(release, tmp_path):
    old, _ = map(json.loads, (release / "reports.jsonl").read_text(encoding="utf-8").splitlines())
    origin = tracer.Origin.from_frames(old["origins"][0])
    with tracer.trace(report=tmp_path / "new"):
        tracer.attach(ValueError(), origin, label=old["label"])
    new = json.loads((tmp_path / "new").read_text(encoding="utf-8"))
    assert {key: type(new[key]) for key in old} == {key: type(value) for key, value in old.items()}
    assert (new["origins"], new["label"]) == (old["origins"], old["label"])
