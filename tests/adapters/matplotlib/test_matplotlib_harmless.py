"""Tracing changes no picture and no pickle, and keeps nothing."""

import gc
import io
import pickle
import pickletools
import weakref

import numpy as np
import pytest

import tracer
from tests.support import caught, run_python

plt = pytest.importorskip("matplotlib.pyplot", reason="matplotlib is not installed")

from matplotlib.colors import LogNorm  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402

from tracer.adapters.matplotlib.changes import Change  # noqa: E402


def figure_of_everything(places=("a", "$b$")):
    """Its formatter and its annotation lead back to the figure."""
    figure = Figure(layout="constrained")
    left, right = figure.subplots(1, 2)
    (line,) = left.plot(places, [1, 2], label="$x$")
    line.set_ydata([2, 1])
    left.bar([0], [1], label="$y$")
    left.legend(*left.get_legend_handles_labels(), loc=1)
    left.set_xticks(left.get_xticks(), left.get_xticklabels())
    left.annotate("$z$", (0.5, 0.5), xycoords=line)
    left.yaxis.set_major_formatter("{x}")
    right.imshow([[1, 2], [3, 4]], norm=LogNorm()).set_clim(1, 9)
    return figure


def both_ways(make):
    untraced = make()
    with tracer.trace():
        return make(), untraced


@pytest.mark.parametrize("kind", ["png", "svg", "pdf"])
def test_the_same_bytes(kind, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")

    def rendered():
        file = io.BytesIO()
        figure_of_everything().savefig(file, format=kind)
        return file.getvalue()

    with plt.rc_context({"svg.hashsalt": "fixed"}):
        traced, untraced = both_ways(rendered)
    assert traced == untraced


def test_the_same_pickle():
    def without_addresses():
        """matplotlib keys the parents of a transform by their `id`."""
        figure = figure_of_everything(places=(0, 1))  # categories hold a counter, which no longer pickles
        gc.collect()
        steps = pickletools.genops(pickle.dumps(figure))
        return [(step.name, None if step.name == "LONG1" else repr(value)) for step, value, _ in steps]

    without_addresses()  # fills matplotlib's caches
    traced, untraced = both_ways(without_addresses)
    assert traced == untraced


def count_changes():
    gc.collect()
    gc.collect()  # the tables let go during the first
    return sum(type(each) is Change for each in gc.get_referrers(Change))


def test_nothing_outlives_a_figure_even_one_that_failed(traced):
    before = count_changes()
    figure = figure_of_everything()
    axes = figure.axes[0]
    axes.xaxis.set_major_formatter(lambda value, position, axes=axes: axes.missing)
    report = tracer.explain(caught(figure.savefig, io.BytesIO()))
    artists = [weakref.ref(each) for each in figure.findobj()]
    assert report.certain and count_changes() > before
    del figure, axes
    assert count_changes() == before
    assert [each() for each in artists if each() is not None] == []


def test_an_animation_keeps_only_its_last_changes(traced):
    axes = Figure().subplots()
    (line,) = axes.plot([0], label="$x$")

    def advance(frames):
        for frame in frames:
            line.set_data([frame], [frame])
            line.set_label(f"${frame % 2}$")
            axes.set(title="$same$", xlim=(frame, frame + 1))
        return count_changes()

    assert advance(range(10)) == advance(range(10, 200))


def test_data_is_neither_kept_nor_read_early(traced):
    axes = Figure().subplots()
    (line,) = axes.plot([1, 2])
    line.set_ydata(np.ones(2))
    replaced = weakref.ref(line.get_ydata())
    line._yorig = [1, 2]
    assert replaced() is None
    axes.set_xticks([0, 1], (label for label in ["$a$", "b"]))
    assert [label.get_text() for label in axes.get_xticklabels()] == ["$a$", "b"]


def test_the_adapter_imports_nothing_of_matplotlib():
    program = """
import sys, matplotlib, tracer
before = set(sys.modules)
with tracer.trace():
    assert "tracer.adapters.matplotlib" in sys.modules
print([name for name in set(sys.modules) - before if name.startswith(("matplotlib", "mpl"))])
"""
    done = run_python("-c", program)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_a_list_of_the_programs_is_iterated_no_more_often():
    def count_iterations():
        iterations = []

        class Counting(list):
            def __iter__(self):
                iterations.append(self)
                return super().__iter__()

        axes = Figure().subplots()
        axes.legend(Counting(axes.plot([1, 2])), ["$a$"])
        axes.set_xticks([0, 1], Counting(["$a$", "b"]))
        return len(iterations)

    traced, untraced = both_ways(count_iterations)
    assert traced == untraced
