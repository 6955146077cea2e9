"""A few seeds of `python -m tests.fuzz torch`."""

import pytest

from tests.fuzz.runner import fuzz

pytest.importorskip("torch", minversion="2.14", reason="PyTorch is large and optional")


def test_a_planted_nan_or_write_never_gets_a_wrong_line():
    tally = fuzz("torch", 110)
    assert not tally.wrong
    assert set(tally.verdicts) <= {"certain", "candidates"}
    assert min(tally.by_kind["nan"]["certain"], tally.by_kind["write"]["certain"]) >= 25
