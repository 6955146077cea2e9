"""A long pipeline of a bag is one task. The step that failed is named, or is among the candidates."""

import linecache
import operator
import random
import re
from collections import Counter

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

import dask
import dask.bag as db
import numpy as np

import tracer
from tests.adapters.dask.steps import boom, same
from tests.support import caught
from tracer._render.note import IN_SHORT

# Each takes records {"n": number}, and gives such records.
HEALTHY = [
    ["x.map(same)"],
    ["x.map(dict)"],
    ["x.map(lambda r: r)"],
    ["x.filter(lambda r: True)"],
    ["x.filter(same)"],
    ["x.filter(bool)"],
    ["x.remove(lambda r: False)"],
    ["x.random_sample(1, 0)"],
    ["x.map_partitions(lambda part: list(part))"],
    ["x.map_partitions(lambda part: (r for r in part))"],
    ["x.map(lambda r: {'a': {'b': {'c': r}}})", "x.pluck('a')", "x.pluck('b')", "x.pluck('c')"],
    ["x.map(lambda r: [[r]])", "x.flatten()", "x.flatten()"],
    ["x.map(lambda r: (r, 1))", "x.starmap(lambda r, _: r)"],
    ["db.zip(x, x.map(same))", "x.pluck(0)"],
    ["db.concat([x])"],
    ["x.repartition(npartitions=1)"],
    ["db.from_delayed(x.to_delayed())"],
    ["dask.optimize(x)[0]"],
]
# The last line of each fails.
FAULTS = [
    ["x.map(boom)"],
    ["x.map(int)"],
    ["x.map(lambda: 0)"],
    ["x.map(lambda r: 1)", "x.map(dict)"],
    ["x.filter(lambda r: r['missing'])"],
    ["x.filter(lambda: 0)"],
    ["x.filter(operator.itemgetter('missing'))"],
    ["x.remove(boom)"],
    ["x.pluck('missing')"],
    ["x.pluck('a')"],
    ["x.pluck('n')", "x.pluck('n')"],
    ["x.pluck('n')", "x.flatten()"],
    ["x.starmap(lambda a, b, c: a)"],
    ["x.starmap(boom)"],
    ["x.filter(lambda r: np.ones(2))"],
    ["x.map_partitions(boom)"],
    ["x.map_partitions(lambda part: [r['missing'] for r in part])"],
    ["x.map_partitions(lambda part: (r['missing'] for r in part))"],
]
ENDS = ["x.compute()", "x.count().compute()", "x.take(9, -1, warn=False)", "dask.delayed(len)(x).compute()"]


def run(steps, end="x.compute()"):
    """The report, and the steps that it shows, by their index."""
    source = "\n".join([*(f"x = {step}" for step in steps), end]) + "\n"
    filename = f"<bag {abs(hash(source))}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    names = {"dask": dask, "db": db, "np": np, "operator": operator, "boom": boom, "same": same}
    names |= {
        "__name__": "program",
        "x": db.from_sequence([{"n": hash(source)}, {"n": 2}] * 2, npartitions=2),
    }
    report = tracer.explain(caught(exec, compile(source, filename, "exec"), names))
    places = [origin.location() for origin in report.origins]
    lines = [line for file, line in places if file == filename]
    in_short = str(report).partition(IN_SHORT)[2]
    lines += map(int, re.findall(rf"{filename}\D+(\d+)", in_short))
    return report, [line - 1 for line in lines]


def fuzz(seed):
    choose = random.Random(seed)

    def healthy():
        return [step for group in choose.choices(HEALTHY, k=choose.randint(2, 7)) for step in group]

    steps = healthy() + choose.choice(FAULTS)
    culprit = len(steps) - 1
    steps += healthy()
    end = choose.choice(ENDS)
    report, shown = run(steps, end)
    assert culprit in shown, "\n".join([f"seed {seed}, step {culprit}", *steps, end, str(report)])
    return report.certain


@pytest.mark.parametrize("scheduler", ["sync"], indirect=True)
def test_no_list_lacks_the_planted_fault(scheduler, traced):
    certain = Counter(map(fuzz, range(60)))
    assert certain[True] >= 20


NESTED = "x.map(lambda r: {'a': {'b': {'c': {'d': {'e': {'f': {'g': r}}}}}}})"


@pytest.mark.parametrize("scheduler", ["sync", "distributed"], indirect=True)
@pytest.mark.parametrize(
    ("steps", "culprit"),
    [
        ([NESTED, *(f"x.pluck({key!r})" for key in "aXcdefg"), "x.filter(lambda r: r)"], 2),
        (["x.map(dict)", "x.map(lambda r: 1)", *["x.map(dict)"] * 8], 2),
        (["x.filter(lambda r: r['missing'])", *["x.filter(lambda r: r)"] * 8], 0),
        (["x.pluck('n')", "x.map(abs)", "x.pluck(0)", *["x.map(abs)", "x.pluck(0)"] * 6], 2),
    ],
    ids=["by its key", "by the maps after it", "by its function", "between two maps"],
)
def test_one_of_many_alike_is_certain(steps, culprit, scheduler, traced):
    report, shown = run(steps)
    assert report.certain
    assert shown == [culprit]


@pytest.mark.parametrize("scheduler", ["sync"], indirect=True)
@pytest.mark.parametrize(
    "steps",
    [
        ["x.map(lambda r: map(int, r))", "x.flatten()"],
        ["x.filter(operator.itemgetter('k'))", "x.pluck('k')"],
        ["x.map_partitions(lambda part: map(boom, part))", "x.filter(boom)"],
        ["x.map(same, x.filter(lambda r: r['n'] == 2))", "x.pluck('n')"],
    ],
    ids=["a lazy item", "another reader of the key", "another caller of the function", "unequal lengths"],
)
def test_a_later_step_is_not_blamed_for_what_looks_like_its_failure(steps, scheduler, traced):
    assert 0 in run(steps)[1]


@pytest.mark.parametrize("scheduler", ["sync"], indirect=True)
def test_steps_that_nothing_tells_apart_are_all_named(scheduler, traced):
    report, shown = run(["x.map(lambda r: [[0]])", *["x.pluck(0)"] * 9])
    assert not report.certain
    assert set(shown) >= set(range(1, 10))
