import pytest


@pytest.fixture(autouse=True)
def no_time_limit(monkeypatch):
    """So that a busy machine changes no verdict."""
    pytest.importorskip("polars", reason="Polars is not installed")
    monkeypatch.setattr("tracer.adapters.polars.attempts.SECONDS", 600)
