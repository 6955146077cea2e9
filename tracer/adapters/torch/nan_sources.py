"""Source: the op that made a NaN or an infinity, and the error that names it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from ... import Origin, attach, capture
from . import checkpoints, generated, passes
from .graphs import LEAF
from .nan_values import INFINITY, NAN
from .places import PLACE, Place, callers, listed_paths, place_of, shown

A = {NAN: "a NaN", INFINITY: "an infinity"}
COMPILED_REGION = "a compiled region"
DATA = "a tensor made from data"
WITHOUT_WORKERS = "To see the line that made it in the worker, run again with num_workers=0."

_AN_INPUT = "an input"
_MOST_PLACES = 3  # each is a related place, with a whole traceback


class Moment:
    """What is running as an op runs. On a device, the op's result is only looked at later."""

    def __init__(self, here: Place) -> None:
        self.here = here
        self.place: Place | None = here  # the forward op that it belongs to
        self.code: Place | None = None  # the line of a hook or of a Function's backward
        self.node_label: str | None = None
        self.remark = ""
        self.is_in_backward = False
        node = torch._C._current_autograd_node()
        self.is_in_a_node = node is not None
        if node is not None:
            self._locate_in(node)

    def _locate_in(self, node: Any) -> None:
        frames = [
            each for each in callers(sys._getframe()) if each.f_globals.get("__package__") != __package__
        ]
        is_recomputing, checkpoint = checkpoints.recomputing(reversed(frames), node)
        backward = passes.current()
        base = backward.base if backward else Origin.from_frames([])
        if is_recomputing:
            self.place = self.here.continuing(checkpoint, base)
            return
        self.is_in_backward = True
        if frames and type(node) is LEAF:
            self.remark = ", in the hook of a leaf"
            return
        self.place, name = place_of(node), node.name()
        self.node_label = name
        if frames and not name.startswith("CompiledFunction"):
            self.code = self.here.continuing(None, base)
            if not frames[-1].f_code.co_qualname.startswith("BackwardCFunction."):
                self.node_label = f"a hook of {name}"

    @contextmanager
    def again(self) -> Iterator[None]:
        """The sources that are made in this block belong to this moment."""
        _thread.moment = self
        try:
            yield
        finally:
            _thread.moment = None


class _Thread(threading.local):
    moment: Moment | None = None


_thread = _Thread()


def _now() -> Moment:
    return _thread.moment or Moment(Place(capture(), sys._getframe()))


class Source:
    """The op that made a NaN or an infinity. Make it while that op runs, or in its `Moment.again`."""

    def __init__(self, op: str) -> None:
        moment = _now()
        self.label = (moment.node_label or op) + moment.remark
        self.counts = {NAN: 0, INFINITY: 0}
        self.infinities: Sequence[Source] = ()  # that the NaN was made from
        self.is_given = False  # as data or a constant, and not computed
        self.was_found = False  # what made it was not seen, and this op is the first to read it
        self.holder: str | None = None  # of one that was given or found: an input, or a weight's name
        self.reader: Place | None = None
        self.uncertainty: str | None = None
        self.is_from_a_worker = False  # of a DataLoader; its place is then the loop
        self.is_in_backward = moment.is_in_backward
        self.code, self.place = moment.code, moment.place
        # Not by the origin's id: one line gets another origin once Python has specialised its code.
        self.key: object = self.label, self.place and self.place.origin, self._module_id()

    def _module_id(self) -> int:
        modules = self.place.running_modules() if self.place else []
        return id(modules[0]) if modules else 0

    def note_reader(self, tensor: Any) -> None:
        """A weight's name says more than the first op that copied the values."""
        if self.holder not in (None, _AN_INPUT) or (moment := _now()).is_in_a_node:
            return
        here = moment.here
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


def from_a_worker() -> Source:
    source = Source("a DataLoader worker")
    source.was_found = source.is_from_a_worker = True
    source.holder = "a batch from a DataLoader worker"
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
    what = _what_happened(causes[0]) if _are_one_op(causes) else "several ops made such values"
    error = FloatingPointError(f"{what}, and {A[kind]} reached {reached}")
    explain(error, kind, sources)
    return error


def explain(error: BaseException, kind: str, sources: Sequence[Source]) -> None:
    causes = _causes_of_all(sources)
    if _are_one_op(causes):
        return _name(error, causes, sources[0], kind)
    advice = "Each made or read values that are not finite, and their results were mixed."
    if any(cause.is_from_a_worker for cause in causes):
        advice += f" {WITHOUT_WORKERS}"
    holders = ", ".join(dict.fromkeys(cause.holder for cause in causes if cause.holder))
    attach(
        error,
        [shown(cause.place) for cause in causes],
        details={"such values were already in": holders} if holders else None,
        label="one of several ops",
        labels=[cause.title() for cause in causes],
        advice=advice,
        certain=False,
    )


def _are_one_op(causes: Sequence[Source]) -> bool:
    """One line that ran many times is one op, whichever layer it ran in."""
    return (
        len({(each.label, each.holder, each.place and each.place.shown().format()) for each in causes}) == 1
    )


def _causes_of_all(sources: Sequence[Source]) -> list[Source]:
    return list({cause.key: cause for source in sources for cause in _causes_of(source)}.values())


def _causes_of(source: Source) -> Sequence[Source]:
    """An infinite gradient is itself the fault. Which later node turns it into a NaN is chance."""
    if source.infinities and all(each.is_in_backward and not each.was_found for each in source.infinities):
        return source.infinities
    return [source]


def _name(error: BaseException, runs: Sequence[Source], last: Source, kind: str) -> None:
    """`last` made the value that reached it: either one of the op's `runs`, or a NaN from its infinity."""
    source = runs[0]
    if source.is_from_a_worker:
        loop = {f"The {kind} arrived from a DataLoader worker here:": shown(source.place)}
        label = "one in a DataLoader worker"
        attach(error, None, label=label, related=loop, advice=WITHOUT_WORKERS)
        return
    related: dict[str, Place | None] = {}
    if all(run.key != last.key for run in runs):
        kind = INFINITY
        related[f"It became a NaN in {last.title()}, made here:"] = last.place
    related[f"Its code made the {kind} here:"] = source.code
    related.update(places_of_infinities(source))
    if source.reader and source.place and source.reader.origin.location() != source.place.origin.location():
        related[f"It was read from {source.holder} here:"] = source.reader
    details = {
        "module": listed_paths(run.place for run in runs if run.place),
        f"the {kind} was already in": source.holder,
        "why not certain": source.uncertainty,
    }
    if source.label.startswith((COMPILED_REGION, "CompiledFunction")):
        details["to see the line inside it"] = "run again with TORCH_COMPILE_DISABLE=1"
    if any(infinity.is_from_a_worker for infinity in source.infinities):
        details["to see the line in the worker"] = "run again with num_workers=0"
    attach(
        error,
        shown(source.place),
        label=f"{source.label}, the first to read it"
        if source.was_found and not source.uncertainty
        else source.label,
        details={name: value for name, value in details.items() if value},
        related={heading: place.shown() for heading, place in related.items() if place is not None},
        certain=all(run.uncertainty is None for run in runs),
    )


def places_of(sources: Sequence[Source], if_certain: str, otherwise: str) -> dict[str, Place]:
    """As related places, under headings that begin with one of the two phrases."""
    places = {}
    for number, source in enumerate(sources[:_MOST_PLACES], start=1):
        start = if_certain if len(sources) == 1 and source.uncertainty is None else otherwise
        how = "made by"
        if source.is_from_a_worker:
            how = "sent by"
        elif source.label == DATA:
            how = "already in"
        elif source.was_found and source.uncertainty is None:
            how = "first read by"
        # Two lines that call the same op would otherwise have one heading, and only one be shown.
        which = f" ({number} of {len(sources)})" if len(sources) > 1 else ""
        if source.place is not None:
            places[f"{start} {how} {source.title()}{which} here:"] = source.place
    return places


def places_of_infinities(nan: Source) -> dict[str, Place]:
    return places_of(
        nan.infinities, "The NaN came from an infinity,", "The NaN may have come from an infinity,"
    )


def _what_happened(source: Source) -> str:
    if source.uncertainty:
        return "the op that made it was not seen"
    if source.holder:
        return f"it was already in {source.holder}"
    return f"{source.label} made {source.counts[NAN]} NaN and {source.counts[INFINITY]} infinite values"
