"""A program's own guard, such as `assert loss.isfinite()`, raises before the NaN check would.

The check sees which tensor a function tests. If that function then raises, the note shows where the tensor's
NaN came from. It does not claim that the NaN is why, since only the program knows that.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dis import opname
from types import FrameType
from typing import Any

from ... import attach, capture, owner_of
from .._kit import unwatch_raises, watch_raises
from . import nan_queue, nan_spread
from .hooks import contain
from .nan_sources import WITHOUT_WORKERS, A, Moment, Source, places_of, places_of_infinities
from .nan_values import NAN, is_finite, values_of
from .places import Place

_MOST_TESTS = 4  # one guard may test a few tensors, but what was tested long ago is no news


class _Test:
    def __init__(self, frame: FrameType) -> None:
        self.code = frame.f_code
        self.moment = Moment(Place(capture(), frame))
        self.kind = NAN
        self.sources: Sequence[Source] = ()

    def look_at(self, values: Any) -> None:
        if not is_finite(values):
            self.kind = nan_spread.worst_in(values)
            with self.moment.again():
                self.sources = nan_spread.sources_of(values, self.kind, "the test")


_recent: deque[_Test] = deque(maxlen=_MOST_TESTS)


def tested(tensor: Any, frame: FrameType | None) -> None:
    """The code in `frame` asks whether this tensor is finite, or takes its value as a number."""
    values = values_of(tensor)
    if values is None or frame is None or owner_of(frame.f_code.co_filename) == "engine":
        return
    test = _Test(frame)
    _recent.append(test)
    watch_raises(frame.f_code, _left_by_an_error)
    if nan_queue.is_on_a_device(values):
        nan_queue.put_off(lambda: test.look_at(values), [], [values])
    elif nan_queue.not_finite([values]):
        test.look_at(values)


def forget() -> None:
    unwatch_raises(_left_by_an_error)
    _recent.clear()


def _left_by_an_error(frame: FrameType, error: BaseException) -> None:
    try:
        if isinstance(error, Exception) and _raised_it_itself(error):
            nan_queue.catch_up()
            spoiled = [test for test in list(_recent) if test.code is frame.f_code and test.sources]
            if spoiled:
                _explain(error, spoiled[-1])
    except Exception as fault:
        contain(fault)


def _raised_it_itself(error: Exception) -> bool:
    """Whether it comes from a `raise` or an `assert` in the frame that it is leaving."""
    entry = error.__traceback__
    if entry is None or entry.tb_next is not None:
        return False
    return opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"


def _explain(error: BaseException, test: _Test) -> None:
    sources = test.sources
    places = {f"This function had tested a tensor that held {A[test.kind]} here:": test.moment.here}
    places |= places_of(sources, f"The {test.kind} was", f"The {test.kind} may have been")
    if test.kind == NAN and len(sources) == 1:
        places |= places_of_infinities(sources[0])
    attach(
        error,
        None,
        label="the program's own raise or assert",
        related={heading: place.shown() for heading, place in places.items()},
        advice=WITHOUT_WORKERS if any(source.is_from_a_worker for source in sources) else None,
        printed=True,
    )
