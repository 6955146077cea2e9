"""Notes that are not on their exception, and are added only to a traceback that is being printed."""

from __future__ import annotations

import sys

from .._compat import ref
from .claims import claim_on
from .passage import hidden_original, shows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import FrameType

    from .finding import Finding

    type Otherwise = Callable[[BaseException], str | None] | None  # the note for an error that is no op's


class _Demand:
    """Each claim whose note is printed holds it. So it lives as long as the printing probes are needed."""


_demand: Callable[[], _Demand | None] = type(None)
_loans: dict[int, list[tuple[BaseException, object]]] = {}  # by id(frame): the `__notes__` to give back


def demand() -> object:
    global _demand
    held = _demand()
    if held is None:
        held = _Demand()
        _demand = ref(held)
    return held


def is_in_demand() -> bool:
    return _demand() is not None


def expect(exception: BaseException) -> None:
    """This exception leaves a trace. The probes on the printers must stay for its notes."""
    for each in printed_with(exception):
        original = hidden_original(each)
        claim = claim_on(each if original is None else original)
        if claim is not None and (claim.printing or (original is not None and claim.note is not None)):
            claim.printing = demand()


def is_due(finding: Finding, printed: BaseException) -> bool:
    """A library's own op needs no note if the traceback shows the program's line."""
    if not finding.is_librarys_own:
        return True
    call = finding.view.programs_call(finding.origins[0])
    return call is not None and not any(shows(each, call) for each in printed_with(printed))


def note_for(exception: BaseException, printed: BaseException, otherwise: Otherwise = None) -> str | None:
    """The note to add to `exception`, which is `printed` or is printed as a part of it."""
    claim = claim_on(exception)
    original = hidden_original(exception) if claim is None else None
    if original is not None:
        claim = claim_on(original)
    if claim is None or claim.finding is None or not is_due(claim.finding, printed):
        is_unexplained = exception is printed and not any(map(_is_explained, printed_with(printed)))
        return otherwise(exception) if otherwise and is_unexplained else None
    if original is not None and claim.finding.is_aside:
        return None
    if original is not None and claim.note is not None:
        return claim.note
    return claim.finding.note() if claim.printing and claim.note is None else None


def _is_explained(exception: BaseException) -> bool:
    claim = claim_on(exception)
    return claim is not None and not (claim.finding and claim.finding.is_minor)


def printed_with(exception: BaseException) -> Iterator[BaseException]:
    """Itself, and the causes, contexts and members that its traceback shows."""
    found, seen = [exception], {id(exception)}
    for each in found:
        yield each
        others = [each.__cause__]
        if each.__cause__ is None and not each.__suppress_context__:
            others = [each.__context__]
        if isinstance(each, BaseExceptionGroup):
            others += each.exceptions
        for other in others:
            if other is not None and id(other) not in seen:
                seen.add(id(other))
                found.append(other)


def add_to_summary(frame: FrameType, otherwise: Otherwise) -> None:
    """As `TracebackException.__init__` returns. The first such call makes those for causes and members."""
    outermost = frame
    while outermost.f_back is not None and outermost.f_back.f_code is frame.f_code:
        outermost = outermost.f_back
    summary, exception = frame.f_locals["self"], frame.f_locals["exc_value"]
    printed, traceback = outermost.f_locals["exc_value"], outermost.f_locals["exc_traceback"]
    if not isinstance(exception, BaseException) or _asks_only_for_the_message(outermost, traceback):
        return
    note, notes = note_for(exception, printed, otherwise), summary.__notes__ or []
    if note is not None and type(notes) in (list, tuple) and note not in notes:
        summary.__notes__ = [*notes, note]


def _asks_only_for_the_message(frame: FrameType, traceback: object) -> bool:
    """Programs put the result of `format_exception_only` in their responses."""
    return (
        traceback is None
        and frame.f_back is not None
        and frame.f_back.f_code.co_name == "format_exception_only"
    )


def lend(frame: FrameType, printed: object, otherwise: Otherwise) -> None:
    """For a printer that reads `__notes__` itself. They hold the note only until its frame ends."""
    if not isinstance(printed, BaseException):
        return
    for exception in printed_with(printed):
        note = note_for(exception, printed, otherwise)
        if note is None:
            continue
        notes = getattr(exception, "__notes__", [])
        if type(notes) in (list, tuple) and note not in notes:
            _loans.setdefault(id(frame), []).append((exception, vars(exception).get("__notes__")))
            vars(exception)["__notes__"] = [*notes, note]


def take_back(frame: FrameType, _: object) -> None:
    for exception, notes in _loans.pop(id(frame), ()):
        if notes is None:
            vars(exception).pop("__notes__", None)
        else:
            vars(exception)["__notes__"] = notes


def print_after(printed: object) -> None:
    """For a traceback that the interpreter has printed in C, where no probe reaches."""
    if isinstance(printed, BaseException) and sys.stderr is not None:
        for exception in printed_with(printed):
            note = note_for(exception, printed)
            if note is not None:
                sys.stderr.write(note + "\n")
