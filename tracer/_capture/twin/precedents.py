"""Gives a failing task the report that was made for an earlier one like it."""

from __future__ import annotations

from types import CoroutineType
from typing import Any

from .exceptions import State, attributes_of, state_of, store_report
from .store import stored_origin

type Coroutine = CoroutineType[Any, Any, Any]


def identities(*objects: object) -> object:
    """A key that is equal for the very same objects, as long as they live. It does not keep them alive."""
    return tuple(map(id, objects))


def _may_have_a_report(exception: BaseException) -> bool:
    """Its own, one that `from None` hides, or one that came with it out of a pickle."""
    if state_of(exception) is not None:
        return True
    if exception.__suppress_context__ and exception.__cause__ is None:
        return True
    attributes = attributes_of(exception) or {}
    return "__notes__" in attributes or "_tracer_report" in attributes


def precedent_key(coroutine: Coroutine, exception: BaseException, canceller: object) -> object:
    """None if this failure can neither follow a precedent nor set one."""
    if _may_have_a_report(exception):
        return None
    origin = stored_origin(coroutine)
    return identities(origin, coroutine.cr_code, coroutine.__qualname__, type(exception), canceller)


def follow_precedent(
    precedents: dict[object, Any], coroutine: Coroutine, exception: BaseException, canceller: object
) -> State | None:
    """The exception's new state, or None if its report has yet to be made."""
    precedent = precedents.get(precedent_key(coroutine, exception, canceller))
    if precedent is None:
        return None
    state = store_report(exception, precedent.report, precedent.is_job, 0)
    if state is None:
        return None
    state.waiting = precedent.waiting
    if precedent.note is not None:
        exception.__notes__ = [precedent.note]
        state.is_attached = True
        precedent.by_text[precedent.note] = precedent.report
    if precedent.afterwards is not None:
        precedent.afterwards()
    return state
