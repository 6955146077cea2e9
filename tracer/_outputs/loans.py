"""How a note gets into a traceback that is being printed: it is lent for as long as the printer runs."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Callable
from contextlib import suppress
from traceback import TracebackException
from typing import Any
from weakref import proxy

from .._blame.lookup import exceptions_in
from .._blame.state import attributes_of
from .._blame.stored import is_a_note
from .._capture.core import core
from .._capture.tables import BoundedTable, WeakTable
from .._faults import raise_if_interruption
from .._render.colours import Painter, without_colours
from .printed import Otherwise, notes_for

_notes: WeakTable[str] = WeakTable()  # by TracebackException, which does not keep its exception
_withholding: set[int] = set()  # the ids of threads


class _Loan:
    """A note in the `__notes__` of an exception or of its summary."""

    def __init__(self, borrower: object, notes: list[str]) -> None:
        self._borrower = borrower
        self._had_no_dict = isinstance(borrower, BaseException) and attributes_of(borrower) is None
        self._had_notes = "__notes__" in vars(borrower)
        self._earlier = vars(borrower).get("__notes__")
        self._lent = vars(borrower)["__notes__"] = notes
        self._count = len(notes)

    def end(self) -> None:
        attributes = vars(self._borrower)
        if attributes.get("__notes__") is not self._lent:
            return
        added = self._lent[self._count :]  # by another thread, while this one printed
        if added and self._earlier is None:
            attributes["__notes__"] = added
        elif self._had_notes:
            if added and type(self._earlier) is list:
                self._earlier.extend(added)
            attributes["__notes__"] = self._earlier
        else:
            del attributes["__notes__"]
        if self._had_no_dict and isinstance(self._borrower, BaseException):
            core.drop_empty_dict(self._borrower)


# By printer, which is mostly the id of its frame. One that is a generator may be dropped, and never end.
_loans: BoundedTable[object, list[_Loan]] = BoundedTable(256)


class withheld:
    """Within it, the tracebacks that this thread prints get no notes."""

    def __enter__(self) -> None:
        _withholding.add(get_ident())

    def __exit__(self, *exception: object) -> None:
        _withholding.discard(get_ident())


def keep_notes_for(summary: TracebackException, printed: object, otherwise: Otherwise) -> None:
    """Keeps the notes for a summary that has just been made, and for those of its causes and members."""
    if not isinstance(printed, BaseException) or get_ident() in _withholding:
        return
    if printed.__traceback__ is not None and not summary.stack:
        return  # the caller has left the frames out, by `limit=0` or by passing no traceback
    notes = notes_for(printed, otherwise)
    pairs: list[tuple[Any, Any]] = [(summary, printed)] if notes else []
    for each, exception in pairs:
        if each is None or exception is None:
            continue
        if id(exception) in notes:
            _notes[each] = notes[id(exception)]
        pairs += [(each.__cause__, exception.__cause__), (each.__context__, exception.__context__)]
        if each.exceptions:
            pairs += zip(each.exceptions, exception.exceptions, strict=False)


def lend_to_summaries(
    printer: object, summary: TracebackException, paint: Painter | None, fit: Callable[[str], str]
) -> None:
    """As `TracebackException.format` starts. So its `format_exception_only` alone gets no note.

    `fit` makes a note such that its destination can encode it.
    """
    summaries: list[Any] = [summary] if _notes or paint else []
    for each in summaries:  # they form a tree: the constructor cuts any cycle
        note = _notes.get(each)
        # A `format` that is dropped halfway never ends its loan, and a summary holds the program's class.
        _lend_to(proxy(each), note and fit(note), printer, paint)
        others = [each.__cause__, each.__context__, *(each.exceptions or ())]
        summaries += [other for other in others if other is not None]


def lend(printer: object, printed: object, otherwise: Otherwise = None, paint: Painter | None = None) -> None:
    """For a printer that reads the exceptions' `__notes__` itself."""
    if not isinstance(printed, BaseException) or get_ident() in _withholding:
        return
    notes = notes_for(printed, otherwise)
    for exception in exceptions_in(printed):
        _lend_to(exception, notes.get(id(exception)), printer, paint)


def has_borrowed(printer: object) -> bool:
    return printer in _loans


def take_back(printer: object) -> None:
    for loan in _loans.pop(printer) or ():
        with suppress(ReferenceError):  # the loan of an earlier frame at this address, whose summary has gone
            loan.end()


def _lend_to(borrower: object, note: str | None, printer: object, paint: Painter | None) -> None:
    """With a painter, a note that the borrower has already is lent again in colour."""
    if note is None and paint is None:
        return
    try:
        own = getattr(borrower, "__notes__", None) or []
    except Exception as error:  # a `__getattr__` that looks in a dict raises KeyError
        raise_if_interruption(error)
        own = []
    if type(own) not in (list, tuple):
        return
    # A printer may call another, as pytest calls `traceback`, and then the outer one has its note already.
    has_ours = any(type(each) is str and is_a_note(without_colours(each)) for each in own)
    notes = [*own] if has_ours or note is None else [*own, note]
    if paint is not None and any(map(is_a_note, notes)):
        notes = [paint(each) if is_a_note(each) else each for each in notes]
    elif len(notes) == len(own):
        return
    _loans[printer] = [*(_loans.get(printer) or ()), _Loan(borrower, notes)]
