"""Notes that are not on their exception, and are added only to a traceback that is being printed."""

from __future__ import annotations

from .._compat import ref
from .claims import claim_on
from .passage import hidden_original, shows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from .finding import Finding

    type Otherwise = Callable[[BaseException], Finding | None] | None  # for an error that is no op's


class _Demand:
    """Each claim whose note is printed holds it. So it lives as long as the printing probes are needed."""


_demand: Callable[[], _Demand | None] = type(None)
_arm_printers: Callable[[], None] = type(None)


def arm_printers_with(arm: Callable[[], None]) -> None:
    """An op may fail while no trace is on. `arm` is then called to put the probes on the printers."""
    global _arm_printers
    _arm_printers = arm


def demand() -> object:
    global _demand
    held = _demand()
    if held is None:
        held = _Demand()
        _demand = ref(held)
        _arm_printers()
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
    if finding.is_void:
        return False
    if not finding.is_librarys_own:
        return True
    call = finding.view.programs_call(finding.origins[0])
    return call is not None and not any(shows(each, call) for each in printed_with(printed))


def finding_for(
    exception: BaseException, printed: BaseException, otherwise: Otherwise = None
) -> Finding | None:
    """What to add to `exception`, which is `printed` or is printed as a part of it."""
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
        return claim.finding
    return claim.finding if claim.printing and claim.note is None else None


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
