"""Source: the op that made a NaN or an infinity, and the error that names it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import torch

from ... import attach, capture
from . import checkpoints, generated, passes
from .nan_values import INFINITY, NAN
from .places import PLACE, Place, callers, place_of, shown

_A = {NAN: "a NaN", INFINITY: "an infinity"}
_AN_INPUT = "an input"
_MOST_INFINITIES = 3  # each is a related place, with a whole traceback


class Source:
    """The op that made a NaN or an infinity. Make it while that op runs, since it reads the stack."""

    def __init__(self, op: str) -> None:
        self.label = op
        self.counts = {NAN: 0, INFINITY: 0}
        self.infinities: Sequence[Source] = ()  # that the NaN was made from
        self.is_given = False  # as data or a constant, and not computed
        self.was_found = False  # what made it was not seen, and this op is the first to read it
        self.holder: str | None = None  # of one that was given or found: an input, or a weight's name
        self.reader: Place | None = None
        self.uncertainty: str | None = None
        self.is_in_backward = False
        self.code: Place | None = None  # the line of a hook or of a Function's backward
        self.place: Place | None = self._locate()
        self.key: object = self.label, id(self.place and self.place.origin), self._module_id()

    def _locate(self) -> Place | None:
        frame = sys._getframe()
        here = Place(capture(), frame)
        backward, node = passes.current(), torch._C._current_autograd_node()
        if node is None:
            return here
        frames = [each for each in callers(frame) if each.f_globals.get("__package__") != __package__]
        is_recomputing, checkpoint = checkpoints.recomputing(reversed(frames), node)
        base = backward.base if backward else here.origin.from_frames([])
        if is_recomputing:
            return here.continuing(checkpoint, base)
        self.is_in_backward = True
        place = place_of(node)
        if frames and type(node) is torch._C._functions.AccumulateGrad:
            self.label += ", in the hook of a leaf"
            return here
        self.label = node.name()
        if frames and not self.label.startswith("CompiledFunction"):
            self.code = here.continuing(None, base)
            if not frames[-1].f_code.co_qualname.startswith("BackwardCFunction."):
                self.label = f"a hook of {self.label}"
        return place

    def _module_id(self) -> int:
        modules = self.place.running_modules() if self.place else []
        return id(modules[0]) if modules else 0

    def note_reader(self, tensor: Any) -> None:
        """A weight's name says more than the first op that copied the values."""
        if self.holder not in (None, _AN_INPUT) or torch._C._current_autograd_node() is not None:
            return
        here = Place(capture(), sys._getframe())
        weight = _name_of_weight(tensor, here)
        is_new_line = (
            self.was_found or self.place is None or here.origin.location() != self.place.origin.location()
        )
        if weight is not None or (self.holder is None and is_new_line):
            self.holder, self.reader = weight or _AN_INPUT, here

    def title(self) -> str:
        path = self.place and self.place.module_path()
        return f"{self.label} in {path}" if path else self.label


def found_in(tensor: Any, op: str) -> Source:
    """For a value that no op was seen to make."""
    source = Source(op)
    source.was_found = True
    source.key = tensor.untyped_storage()._cdata
    maker = (tensor if tensor._base is None else tensor._base).grad_fn
    if maker is not None and PLACE in maker.metadata and not source.is_in_backward:
        source.label, source.place = "a call whose kernels are not checked", maker.metadata[PLACE]
        source.uncertainty = "it may have been given the value"
    elif source.is_in_backward or (source.place and generated.is_compiled(source.place.origin)):
        source.uncertainty = "a kernel that is not checked may have made the value earlier"
    if source.uncertainty is None:
        source.note_reader(tensor)
    return source


def _name_of_weight(tensor: Any, place: Place) -> str | None:
    modules = [module for module in place.running_modules() if module is not None]
    for root in reversed(modules):
        for kind, members in (("weight", root.named_parameters()), ("buffer", root.named_buffers())):
            for name, member in members:
                if torch._C._is_alias_of(member, tensor):
                    return f"the {kind} {name}"
    return None


def error_for(kind: str, sources: Sequence[Source], reached: str) -> FloatingPointError:
    causes = _causes_of_all(sources)
    what = _what_happened(causes[0]) if len(causes) == 1 else "several ops made such values"
    error = FloatingPointError(f"{what}, and {_A[kind]} reached {reached}")
    explain(error, kind, sources)
    return error


def explain(error: BaseException, kind: str, sources: Sequence[Source]) -> None:
    causes = _causes_of_all(sources)
    if len(causes) == 1:
        return _name(error, causes[0], sources[0], kind)
    holders = ", ".join(dict.fromkeys(cause.holder for cause in causes if cause.holder))
    attach(
        error,
        [shown(cause.place) for cause in causes],
        details={"such values were already in": holders} if holders else None,
        label="one of several ops",
        labels=[cause.title() for cause in causes],
        advice="Each made or read values that are not finite, and their results were mixed.",
        certain=False,
    )


def _causes_of_all(sources: Sequence[Source]) -> list[Source]:
    return list({cause.key: cause for source in sources for cause in _causes_of(source)}.values())


def _causes_of(source: Source) -> Sequence[Source]:
    """An infinite gradient is itself the fault. Which later node turns it into a NaN is chance."""
    if source.infinities and all(each.is_in_backward and not each.was_found for each in source.infinities):
        return source.infinities
    return [source]


def _name(error: BaseException, source: Source, last: Source, kind: str) -> None:
    """`last` made the value that reached it: either `source` itself, or a NaN from its infinity."""
    infinities = source.infinities
    related: dict[str, Place | None] = {}
    if source is not last and source.key != last.key:
        kind = INFINITY
        related[f"It became a NaN in {last.title()}, made here:"] = last.place
    related[f"Its code made the {kind} here:"] = source.code
    for infinity in infinities[:_MOST_INFINITIES]:
        verb = "came" if len(infinities) == 1 else "may have come"
        how = "first read by" if infinity.was_found else "made by"
        related[f"The NaN {verb} from an infinity, {how} {infinity.title()} here:"] = infinity.place
    if source.reader and source.place and source.reader.origin.location() != source.place.origin.location():
        related[f"It was read from {source.holder} here:"] = source.reader
    details = {
        "module": source.place and source.place.module_path(),
        f"the {kind} was already in": source.holder,
        "why not certain": source.uncertainty,
    }
    attach(
        error,
        shown(source.place),
        label=f"{source.label}, the first to read it"
        if source.was_found and not source.uncertainty
        else source.label,
        details={name: value for name, value in details.items() if value},
        related={heading: place.shown() for heading, place in related.items() if place is not None},
        certain=source.uncertainty is None,
    )


def _what_happened(source: Source) -> str:
    if source.uncertainty:
        return "the op that made it was not seen"
    if source.holder:
        return f"it was already in {source.holder}"
    return f"{source.label} made {source.counts[NAN]} NaN and {source.counts[INFINITY]} infinite values"
