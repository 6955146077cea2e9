"""How a note gets into a traceback that is being printed: it is lent for as long as the printer runs."""

from __future__ import annotations

from .._capture.core import core
from .._capture.tables import BoundedTable, WeakTable
from .._compat import get_ident
from .._faults import raise_if_interruption
from .claims import attributes_of
from .printed import finding_for, printed_with

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from traceback import TracebackException
    from types import FrameType
    from typing import Any

    from .finding import Finding
    from .printed import Otherwise

_findings: WeakTable[Finding] = WeakTable()  # by TracebackException, which does not keep its exception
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


def lend(printer: object, printed: object, otherwise: Otherwise = None) -> None:
    """For a printer that reads the exceptions' `__notes__` itself."""
    if not isinstance(printed, BaseException) or get_ident() in _withholding:
        return
    for exception in printed_with(printed):
        finding = finding_for(exception, printed, otherwise)
        if finding is not None:
            _lend_to(exception, finding, printer)


def has_borrowed(printer: object) -> bool:
    return printer in _loans


def take_back(printer: object) -> None:
    for loan in _loans.pop(printer) or ():
        loan.end()


def note_summary(frame: FrameType, otherwise: Otherwise) -> None:
    """As `TracebackException.__init__` returns. The first such call makes those for causes and members."""
    outermost = frame
    while outermost.f_back is not None and outermost.f_back.f_code is frame.f_code:
        outermost = outermost.f_back
    exception, printed = frame.f_locals["exc_value"], outermost.f_locals["exc_value"]
    if not isinstance(exception, BaseException) or get_ident() in _withholding:
        return
    if _is_only_for_the_message(outermost, printed):
        return
    finding = finding_for(exception, printed, otherwise)
    if finding is not None:
        _findings[frame.f_locals["self"]] = finding


def lend_to_summaries(printer: object, summary: TracebackException) -> None:
    """As `TracebackException.format` starts. Its `format_exception_only` alone gets no note."""
    if not _findings:
        return
    for each in _summaries_in(summary):
        finding = _findings.get(each)
        if finding is not None:
            _lend_to(each, finding, printer)


def _is_only_for_the_message(constructor: FrameType, printed: BaseException) -> bool:
    """Programs put such text in their responses, or hide frames from their users by `limit=0`."""
    if constructor.f_back is not None and constructor.f_back.f_code.co_name == "format_exception_only":
        return True
    return printed.__traceback__ is not None and not constructor.f_locals["self"].stack


def _summaries_in(summary: TracebackException) -> Iterator[TracebackException]:
    found: list[Any] = [summary]  # they form a tree: the constructor has cut any cycle
    for each in found:
        yield each
        others = [each.__cause__, each.__context__, *(each.exceptions or ())]
        found += [other for other in others if other is not None]


def _lend_to(borrower: object, finding: Finding, printer: object) -> None:
    try:
        notes = getattr(borrower, "__notes__", None) or []
    except Exception as error:  # a `__getattr__` that looks in a dict raises KeyError
        raise_if_interruption(error)
        notes = []
    if type(notes) in (list, tuple) and finding.note() not in notes:
        _loans[printer] = [*(_loans.get(printer) or ()), _Loan(borrower, [*notes, finding.note()])]
