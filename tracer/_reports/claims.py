"""Where an exception keeps what is known of it, out of the program's sight."""

from __future__ import annotations

from sys import getrefcount
from types import FunctionType

from .._capture.tables import WeakTable
from .._compat import takes_an_empty_state
from .._faults import raise_if_interruption
from . import stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from .finding import Finding

_STATE: Any = vars(BaseException)["__dict__"]  # reaches past a class's own __setattr__
_state_of, _set_state = _STATE.__get__, _STATE.__set__
_RELEASED_ATTRIBUTE = "_tracer_report"  # in the pickles of the first release


class _PassesForDict(type):
    """PyYAML and xmlrpc look the exact type of `vars(exception)` up in a table, and refuse any other."""

    def __hash__(cls) -> int:
        return hash(dict)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is dict


class Claim(dict[str, object], metaclass=_PassesForDict):
    """Says which op an exception belongs to.

    It takes the place of the exception's `__dict__`, with the same items. Built-in exceptions have no weak
    references, and others lose theirs before a finaliser logs "exception was never retrieved".
    """

    __slots__ = ("finding", "note", "number", "printing", "top_code", "top_id", "top_traces_lines")
    finding: Finding | None  # None if it could not be made, or is not made yet and `number` is still 0
    note: str | None  # what was added to `__notes__`
    number: int  # counts reports, to tell which ops began later
    printing: object  # held while the note is to be added to printed tracebacks, or None
    top_code: CodeType | None  # these three are passage.py's
    top_id: int | None
    top_traces_lines: bool

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        return dict, (), None, None, iter(self.items())


_beside: WeakTable[Claim] = WeakTable()
_roomy: WeakTable[None] = WeakTable()  # the classes whose every instance has room


def claim_on(exception: BaseException) -> Claim | None:
    """An exception that came out of a pickle has one as far as its note tells."""
    if id(type(exception)) not in _roomy._ids and not _has_room(exception):
        return _beside.get(exception)
    state = _state_of(exception)
    if type(state) is Claim:
        return state
    claim = _beside.get(exception) if _beside._ids else None
    if claim is None and state:
        claim = _recovered(state)
    return claim


def stake(exception: BaseException) -> Claim:
    """The exception's claim, which is made if need be."""
    if id(type(exception)) not in _roomy._ids and not _has_room(exception):
        return _stake_beside(exception)
    state = _state_of(exception)
    if type(state) is Claim:
        return state
    if type(state) is not dict or getrefcount(state) > _UNSHARED or id(exception) in _beside._ids:
        return _stake_beside(exception)
    claim = _blank(state)
    _set_state(exception, claim)
    return claim


def put_note(exception: BaseException, note: str | None) -> bool:
    """In place of any of ours. False if the exception refuses notes, or has its own use for them."""
    kind = type(exception)
    if kind.__setattr__ is not BaseException.__setattr__ or kind.add_note is not BaseException.add_note:
        return False
    if hasattr(kind, "__notes__") or not _has_room(exception):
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


def _has_room(exception: BaseException) -> bool:
    """Without a `__dict__` it is pickled without a state, and its own methods may count on that."""
    kind = type(exception)
    if kind.__setstate__ is BaseException.__setstate__ and type(kind.__reduce__) is not FunctionType:
        if kind not in _roomy:
            _roomy[kind] = None
        return True
    return takes_an_empty_state(kind) or len(BaseException.__reduce__(exception)) > 2


def _stake_beside(exception: BaseException) -> Claim:
    claim = _beside.get(exception)
    if claim is None:
        claim = _blank({})
        if type(exception).__weakrefoffset__:
            _beside[exception] = claim
    return claim


def _blank(items: dict[str, object]) -> Claim:
    claim = Claim(items)
    claim.finding = claim.note = claim.printing = claim.top_id = claim.top_code = None
    claim.number = 0
    return claim


def _recovered(state: dict[str, Any]) -> Claim | None:
    notes = state.get("__notes__")
    ours = [note for note in notes if stored.is_a_note(note)] if type(notes) is list else []
    data = state.get(_RELEASED_ATTRIBUTE)
    if not ours and not data:
        return None
    claim = _blank({})
    if ours:
        claim.note = ours[-1]
    if data and (not ours or data["note"] in ours):
        claim.finding = stored.from_data(data)
    else:
        claim.finding = stored.from_note(ours[-1])
    return claim


def _count_unshared() -> int:
    exception = Exception()
    state = _state_of(exception)
    return getrefcount(state)


_UNSHARED = _count_unshared()  # with more references, someone relies on that very dict
