"""A few seeds of `python -m tests.fuzz polars`."""

import pytest

from tests.fuzz.runner import fuzz

pytest.importorskip("polars", reason="Polars is not installed")


def test_most_are_certain_and_none_is_wrong():
    tally = fuzz("polars", 100)
    assert not tally.wrong
    assert tally.verdicts["certain"] >= 85
    assert tally.upstream[True] >= 0.75 * tally.upstream.total() > 0


def test_nearly_all_are_certain_with_rerun():
    tally = fuzz("polars", 30, first=1000, rerun=True)
    assert not tally.wrong
    assert tally.verdicts["certain"] >= 28
