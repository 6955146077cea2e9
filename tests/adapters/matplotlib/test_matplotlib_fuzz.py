"""A few seeds of `python -m tests.fuzz matplotlib`."""

import pytest

from tests.fuzz.runner import fuzz

pytest.importorskip("matplotlib.pyplot", reason="matplotlib is not installed")
pytest.importorskip("pandas", reason="pandas is not installed")


def test_most_are_certain_and_none_is_wrong():
    tally = fuzz("matplotlib", 27)
    assert not tally.wrong
    assert tally.verdicts["certain"] >= 16
    assert tally.verdicts["no note"] == 0
