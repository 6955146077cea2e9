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


def _put_note(exception: BaseException, note: str | None) -> bool:
    """False if the exception refuses notes, or has its own use for them."""
    kind = type(exception)
    if kind.__setattr__ is not BaseException.__setattr__ or kind.add_note is not BaseException.add_note:
        return False
    if hasattr(kind, "__notes__") or not _may_gain_attributes(exception):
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


def _may_gain_attributes(exception: BaseException) -> bool:
    """Without a `__dict__` it is pickled without a state, and its own methods may count on that."""
    kind = type(exception)
    if kind.__setstate__ is BaseException.__setstate__ and type(kind.__reduce__) is not FunctionType:
        return True
    return takes_an_empty_state(kind) or attributes_of(exception) is not None
