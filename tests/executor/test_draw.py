import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import executor
from tests.support import caught

pytest.importorskip("graphviz")
pytestmark = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot")


def drawn(picture, kind="node"):
    """The lines of text and the fill of each node or cluster, as dot renders them."""
    groups = ElementTree.fromstring(picture.pipe("svg")).iterfind(f".//{{*}}g[@class='{kind}']")
    return [([text.text for text in g.iterfind("{*}text")], g[1].get("fill")) for g in groups]


def with_fill(nodes, fill):
    return [lines for lines, found in nodes if found == fill]


def test_ops_have_their_lines_and_functions_are_clusters(traced):
    @executor.function
    def layer(x):
        return np.tanh(x)

    picture = executor.draw({"out": layer(layer(executor.placeholder("x")))})
    place = f"test_draw.py:{layer.__wrapped__.__code__.co_firstlineno + 2}"
    titles = [lines for lines, _ in drawn(picture)]
    assert titles.count(["tanh", place]) == 1
    assert [lines[0] for lines in titles].count("layer(...)") == 2
    assert [lines for lines, _ in drawn(picture, "cluster")] == [["layer"]]


@pytest.mark.parametrize("inline", [True, False])
def test_a_large_graph_is_folded_around_the_one_op_that_failed(traced, inline):
    x = executor.placeholder("x")
    for number in range(500):
        x = x + executor.asarray(np.ones(3 if number == 200 else 2))
    nodes = drawn(executor.draw(x, caught(x.compute, {"x": np.ones(2)}, inline=inline)))
    assert len(nodes) < 30
    assert [lines[0] for lines in with_fill(nodes, "#f4a6a0")] == ["add(float64[2], float64[3])"]
    assert sorted(lines[0] for lines in with_fill(nodes, "#ffe3a3")) == ["add", "float64[3]"]


@pytest.mark.parametrize("name", ["<b>bold</b>", 'a"b\\', "\\N \\G \\l", "&amp; é {x|y}"])
def test_users_text_stays_text(name):
    assert drawn(executor.draw(executor.placeholder(name)))[0][0] == [f"placeholder {name}"]


def test_another_graphs_error_is_refused():
    error = caught(executor.apply(int, "ten").compute)
    with pytest.raises(ValueError, match="not the recent failure"):
        executor.draw(executor.placeholder("x"), error)


def test_a_missing_dot_gets_a_clear_message(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(RuntimeError, match="`dot` on PATH"):
        executor.draw(executor.placeholder("x"))


def test_the_caller_sets_the_limit_and_outputs_have_their_names():
    x = executor.placeholder("x")
    for _ in range(50):
        x = np.tanh(x + 1)
    outputs = {"loss": x.sum(), "both": [x, x * 2]}
    for limit, ops in [(10, 10), (60, 60), (None, 103)]:
        nodes = drawn(executor.draw(outputs, limit=limit))
        assert len(with_fill(nodes, "white")) == ops
        assert sorted(with_fill(nodes, "#dff0d8")) == [
            ["output['both'][0]"],
            ["output['both'][1]"],
            ["output['loss']"],
        ]
    with pytest.raises(ValueError, match="at least 1"):
        executor.draw(outputs, limit=0)
