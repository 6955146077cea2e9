"""Async generators that fail as their event loop closes them: where each was first iterated."""

from __future__ import annotations

import gc
from types import AsyncGeneratorType

from ... import Place, attach
from ..._outputs.unclosed import opening_at

# By address, since a generator that is dropped loses its weak references before the loop closes it.
ITERATED = Place("The async generator was first iterated here:")


def stepped_by(awaitable: object) -> object:
    """The generator, if this is the `anext()` or the `aclose()` of one. It has no attribute for that."""
    if type(awaitable).__name__ not in ("async_generator_asend", "async_generator_athrow"):
        return None
    return next((each for each in gc.get_referents(awaitable) if type(each) is AsyncGeneratorType), None)


def closed_by(awaitable: object) -> object:
    return stepped_by(awaitable) if type(awaitable).__name__ == "async_generator_athrow" else None


def closing_failed(error: object, generator: object) -> None:
    if type(generator) is AsyncGeneratorType:
        closing_failed_at(error, id(generator), generator.__qualname__)


def closing_failed_at(error: object, address: int, name: str) -> None:
    opening = opening_at(address, AsyncGeneratorType)
    if opening is not None and isinstance(error, BaseException):
        label = f"closing the async generator {name.rpartition('<locals>.')[2]}"
        attach(error, None, label=label, related={opening.heading: opening.origin})
