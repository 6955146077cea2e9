"""Where an exception keeps what is known of it, out of the program's sight."""

from __future__ import annotations

from types import FunctionType

from .._capture.core import core
from .._compat import takes_an_empty_state
from .._faults import raise_if_interruption
from . import stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from .finding import Finding

_RELEASED_ATTRIBUTE = "_tracer_report"  # in the pickles of the first release


class Claim:
    """Says which op an exception belongs to. The core keeps it in a field that no attribute shows."""

    __slots__ = ("finding", "note", "number", "printing", "top_code", "top_id", "top_traces_lines")

    def __init__(self) -> None:
        self.finding: Finding | None = None  # None if it could not be made, or while `number` is still 0
        self.note: str | None = None  # what was added to `__notes__`
        self.number = 0  # counts reports, to tell which ops began later
        self.printing: object = None  # held while the note is to be added to printed tracebacks
        self.top_code: CodeType | None = None  # these three are passage.py's
        self.top_id: int | None = None
        self.top_traces_lines = True


def claim_on(exception: BaseException) -> Claim | None:
    """An exception that came out of a pickle has one as far as its note tells."""
    claim: Claim | None = core.state_of(exception)
    if claim is not None:
        return claim
    attributes = attributes_of(exception)
    return _recovered(attributes) if attributes else None


def stake(exception: BaseException) -> Claim:
    """The exception's claim, which is made if need be."""
    return core.keep_state(exception, Claim())


def attributes_of(exception: BaseException) -> dict[str, Any] | None:
    """Its `__dict__`, if it has one yet. `vars` would make one, which changes the exception's pickle."""
    reduced: Any = BaseException.__reduce__(exception)
    return reduced[2] if len(reduced) > 2 else None


def put_note(exception: BaseException, note: str | None) -> bool:
    """In place of any of ours. False if the exception refuses notes, or has its own use for them."""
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


def _recovered(state: dict[str, Any]) -> Claim | None:
    notes = state.get("__notes__")
    ours = [note for note in notes if stored.is_a_note(note)] if type(notes) is list else []
    data = state.get(_RELEASED_ATTRIBUTE)
    if not ours and not data:
        return None
    claim = Claim()
    if ours:
        claim.note = ours[-1]
    if data and (not ours or data["note"] in ours):
        claim.finding = stored.from_data(data)
    else:
        claim.finding = stored.from_note(ours[-1])
    return claim
