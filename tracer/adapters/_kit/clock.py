"""The time, read so that a program's fake clock does not notice."""

from ..._clock import monotonic

__all__ = ["monotonic"]
