"""`notes=True`: the note in the exception's `__notes__`."""

from __future__ import annotations

from types import FunctionType

from .._blame import stored
from .._blame.report import Priority
from .._blame.state import State, attributes_of, by_text
from .._compat import takes_an_empty_state
from .._faults import raise_if_interruption


def update(exception: BaseException, state: State, is_wanted: bool) -> None:
    """Puts the note of its report in place of any earlier one, or only removes that."""
    while True:
        report, text = state.report, None
        if is_wanted and report is not None and report._final_priority() == Priority.PROGRAM:
            text = str(report)
            by_text[text] = report
        state.is_attached = _put_note(exception, text) and text is not None
        if state.report is report:  # or another thread has stored one meanwhile, and may have been quicker
            return


def takes_notes_plainly(kind: type[BaseException]) -> bool:
    """True if `_put_note` would only set the attribute, on any instance that has no notes yet."""
    if _manages_its_notes(kind) or hasattr(kind, "__getattr__"):
        return False
    return type(kind.__getattribute__) is not FunctionType and _always_may_gain_attributes(kind)


def _manages_its_notes(kind: type[BaseException]) -> bool:
    if kind.__setattr__ is not BaseException.__setattr__ or kind.add_note is not BaseException.add_note:
        return True
    return hasattr(kind, "__notes__")


def _put_note(exception: BaseException, note: str | None) -> bool:
    """False if the exception refuses notes, or has its own use for them."""
    kind = type(exception)
    if _manages_its_notes(kind):
        return False
    if not _always_may_gain_attributes(kind) and attributes_of(exception) is None:
        return False
    try:
        notes = getattr(exception, "__notes__", [])
    except Exception as error:  # a `__getattr__` that looks in a dict raises KeyError
        raise_if_interruption(error)
        return False
    if type(notes) is not list:
        return False
    # The program's list may be that of a copy or a cause too, so it is not changed.
    kept = [each for each in notes if not stored.is_a_note(each)]
    if note is not None:
        exception.__notes__ = kept + [note]  # noqa: RUF005, which would over-allocate
    elif len(kept) < len(notes):
        exception.__notes__ = kept
    return True


def _always_may_gain_attributes(kind: type[BaseException]) -> bool:
    """Without a `__dict__` an instance is pickled without a state, and its class may count on that."""
    if kind.__setstate__ is BaseException.__setstate__ and type(kind.__reduce__) is not FunctionType:
        return True
    return takes_an_empty_state(kind)
