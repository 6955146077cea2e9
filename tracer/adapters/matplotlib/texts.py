"""Which line gave a text the string that cannot be set in type."""

from __future__ import annotations

from types import FrameType
from typing import Any

from ... import WeakTable, capture
from . import ticks
from .changes import Candidates, Change, Setting, attribute, caller_of, later_than, shares_a_line
from .data import X, Y
from .failure import Diagnosis, FailedFrame, class_of, name_of

STRING = attribute("_text")
USETEX = attribute("_usetex")  # only where a call asked for it, and not rcParams
MARKUP = Setting(lambda text: (text._usetex, text._parse_math))

_PARSER = "matplotlib._mathtext:Parser.parse"
_RESET = "_reset_visual_defaults"

copies: WeakTable[tuple[Change, Candidates]] = WeakTable()  # by text: its change, and where that came from


def text_made(frame: FrameType, _: object) -> None:
    caller = frame.f_back
    if caller is None or caller.f_code.co_qualname != "Tick.__init__":
        text, origin = frame.f_locals["self"], capture()
        for setting in (X, Y, MARKUP, STRING):
            setting.record(text, origin)


def string_will_be_set(frame: FrameType, _: object) -> None:
    text = frame.f_locals["self"]
    if may_fail(text._text) and caller_of(frame) != "Axis._update_ticks":
        STRING.note_if_unseen(text)


def string_set(frame: FrameType, _: object) -> None:
    caller = frame.f_back
    if caller is None or caller.f_code.co_name not in ("_update_ticks", _RESET):
        text = frame.f_locals["self"]
        if STRING.current(text) is None:
            MARKUP.record(text)  # this line wrote its string for the markup in force
        STRING.record_or_repeat(text)


def markup_set(frame: FrameType, _: object) -> None:
    caller = frame.f_back
    if caller is None or caller.f_code.co_name != _RESET:
        text = frame.f_locals["self"]
        if MARKUP.current(text) is None:
            MARKUP.record(text)


def usetex_set(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    if variables["usetex"] is not None:
        USETEX.record(variables["self"])
        markup_set(frame, None)


def may_fail(string: object) -> bool:
    """Without LaTeX, only mathtext or an unprintable character can make a string fail."""
    return type(string) is str and ("$" in string or not string.isprintable())


def string_candidates(text: Any) -> Candidates:
    copy = copies.get(text)
    change = STRING.current(text)
    if copy is not None and change is copy[0]:
        return [change.again, *copy[1]] if change.again else list(copy[1])
    return STRING.candidates(text)


def blame_string(failure: FailedFrame) -> Diagnosis | None:
    text = failure.subject
    if isinstance(failure.error.__cause__, FileNotFoundError) and text._usetex:
        # There is no LaTeX, whatever the text says.
        asked = USETEX.candidates(text)
        return Diagnosis(f"the usetex of the {class_of(text)}", asked if any(asked) else [])
    is_proved = _is_the_strings_fault(failure)
    if not is_proved and not text._usetex:
        return None
    diagnosis = _trace_string(failure)
    if not is_proved:
        diagnosis.candidates.append(None)  # LaTeX also fails for its preamble
    return diagnosis


def _is_the_strings_fault(failure: FailedFrame) -> bool:
    string = failure.subject._text
    if failure.inner and name_of(failure.inner[-1]) == _PARSER:
        return isinstance(failure.error, ValueError) and failure.inner[-1].f_locals["s"] in string.split("\n")
    has_a_surrogate = any("\ud800" <= character <= "\udfff" for character in string)
    return has_a_surrogate and isinstance(failure.error, TypeError | UnicodeError)


def _trace_string(failure: FailedFrame) -> Diagnosis:
    text, axis = failure.subject, failure.enclosing("Axis")
    ticker = axis and ticks.ticker_of(axis, text)
    if ticker:
        own = ticks.FORMATTER.candidates(ticker)
        diagnosis = Diagnosis(
            f"a tick label of the {class_of(axis)}", ticks.label_candidates(axis, ticker, text._text)
        )
        is_a_copy = text._text in (ticks.copied_labels.get(ticker._formatter) or ())
    else:
        own = STRING.candidates(text)
        diagnosis = Diagnosis(_role_of(failure), string_candidates(text))
        is_a_copy = text in copies
    if is_a_copy and own[0] is not None and not shares_a_line(own[0], diagnosis.candidates):
        diagnosis.related["It was copied here:"] = own[0].origin
    if MARKUP.last(text) is not None:
        diagnosis.candidates += _later_markup(text, own)
    return diagnosis


def _later_markup(text: Any, own: Candidates) -> Candidates:
    """A string with two dollar signs is a good one until `parse_math` is turned on."""
    change, string = MARKUP.current(text), STRING.last(text)
    if change is None:
        return [None]
    if change.is_derived() or (string is not None and change.time < string.time):
        return []
    return later_than(own, [change])


def _role_of(failure: FailedFrame) -> str:
    text, axis = failure.subject, failure.enclosing("Axis")
    if axis is not None and text is axis.label:
        return f"the label of the {class_of(axis)}"
    if failure.enclosing("Legend") is not None:
        return "a label of the Legend"
    return f"the string of the {class_of(text)}"
