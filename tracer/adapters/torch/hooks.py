"""PyTorch calls its hooks past the tracer's guard, so they need one of their own."""

from __future__ import annotations

from .._kit import raise_if_interruption

_faults: list[Exception] = []  # the first, until a probe can raise it


def contain(error: Exception) -> None:
    """Keeps a fault in one of our hooks from the program. PyTorch would raise it from the running op."""
    raise_if_interruption(error)
    if not _faults and not isinstance(error, RecursionError):  # the program at its limit is no fault
        _faults.append(error.with_traceback(None))


def raise_fault() -> None:
    """From a probe, where the tracer warns of it and turns the adapter off."""
    if _faults:
        raise _faults.pop()
