"""Report: a finding, as the program may read it."""

from __future__ import annotations

from .._capture.origin import Origin
from . import stored
from .claims import claim_on
from .finding import Finding, plain
from .passage import hidden_original
from .printed import is_due

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Report:
    """What failed and where it was built. `str()` gives the note."""

    __module__ = "tracer"
    __slots__ = ("_finding",)

    def __init__(self, data: Finding | dict[str, Any]) -> None:
        self._finding = data if isinstance(data, Finding) else stored.from_data(data)

    @property
    def label(self) -> str:
        return self._finding.label

    @property
    def certain(self) -> bool:
        return self._finding.certain

    @property
    def origins(self) -> tuple[Origin, ...]:
        """The origin, or up to five candidates, without the frames that are hidden."""
        return tuple(Origin(self._finding.view.shown(origin)) for origin in self._finding.origins)

    @property
    def origin(self) -> Origin | None:
        """The origin if it is certain."""
        return self.origins[0] if self.certain else None

    @property
    def details(self) -> dict[str, Any]:
        details: dict[str, Any] = plain(self._finding.details)
        return details

    def to_dict(self) -> dict[str, Any]:
        """Data that JSON can hold; docs/reports.md gives the format."""
        return self._finding.to_dict()

    def __reduce__(self) -> tuple[object, ...]:
        return Report, (self.to_dict(),)

    def __str__(self) -> str:
        return self._finding.note()

    def __repr__(self) -> str:
        return f"<Report on {self.label}>"


def explain(exception: BaseException) -> Report | None:
    """The report on an exception, or None."""
    if not isinstance(exception, BaseException):
        return None
    claim = claim_on(exception)
    original = hidden_original(exception)
    if claim is None and original is not None:
        claim = claim_on(original)
    if claim is None or claim.finding is None or claim.finding.is_aside:
        return None
    return Report(claim.finding) if is_due(claim.finding, exception) else None
