"""The quick part of the hunt: random pipelines with one fault each."""

import pytest

pl = pytest.importorskip("polars", reason="Polars is not installed")

from tests.adapters.polars.hunt.judge import BAD, Hunt  # noqa: E402


def bad_seeds(hunt):
    return [(result.seed, result.verdict) for result in hunt.results if result.verdict in BAD]


def test_most_are_certain_and_none_is_wrong(tmp_path):
    hunt = Hunt(tmp_path)
    verdicts = hunt.run(100)
    assert not bad_seeds(hunt)
    assert verdicts["certain"] >= 85


def test_nearly_all_are_certain_with_rerun(tmp_path):
    hunt = Hunt(tmp_path, rerun=True)
    verdicts = hunt.run(30, first_seed=1000)
    assert not bad_seeds(hunt)
    assert verdicts["certain"] >= 28
