"""The quick part of the hunt: random programs with one fault each."""

from collections import Counter

import pytest

pytest.importorskip("matplotlib.pyplot", reason="matplotlib is not installed")
pytest.importorskip("pandas", reason="pandas is not installed")

from tests.adapters.matplotlib.hunt.judge import BAD, verdict_on


def test_most_are_certain_and_none_is_wrong(traced):
    verdicts = {seed: verdict_on(seed) for seed in range(27)}
    assert {seed: verdict for seed, verdict in verdicts.items() if verdict in BAD} == {}
    counts = Counter(verdicts.values())
    assert counts["certain"] >= 16 and counts["unseen, uncertain"] >= 2
