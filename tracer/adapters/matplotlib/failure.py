"""What an exception's traceback says of a drawing that failed, and the answer that a rule makes of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from ... import Origin
from .changes import Candidates


@dataclass
class Diagnosis:
    """What a rule found: the changes that may have caused the error, likeliest first."""

    label: str
    candidates: Candidates
    related: dict[str, Origin | None] = field(default_factory=dict)


@dataclass
class FailedFrame:
    """An error, as seen from one frame of its traceback."""

    error: BaseException
    outer: list[FrameType]  # innermost first
    frame: FrameType
    inner: list[FrameType]  # outermost first

    @property
    def subject(self) -> Any:
        return subject_of(self.frame)

    def passed(self, function: str) -> FrameType | None:
        """The frame of this function, further in."""
        return next((frame for frame in self.inner if name_of(frame) == function), None)

    def passed_a_transform(self) -> bool:
        """Artists share transforms and scales, so the first artist to use a bad one is not at fault."""
        return any(
            name_of(frame).startswith(("matplotlib.transforms:", "matplotlib.scale:")) for frame in self.inner
        )

    def enclosing(self, kind: str) -> Any:
        """The nearest object of this class that is at work further out, or None."""
        return next((each for each in map(subject_of, self.outer) if is_a(each, kind)), None)


def name_of(frame: FrameType) -> str:
    """As a probe's target is written."""
    return f"{frame.f_globals.get('__name__')}:{frame.f_code.co_qualname}"


def subject_of(frame: FrameType) -> Any:
    code = frame.f_code
    return frame.f_locals.get("self") if code.co_argcount and code.co_varnames[0] == "self" else None


def is_a(value: object, *kinds: str) -> bool:
    """By the name of a class of matplotlib, since importing its modules would change the program."""
    for base in type(value).__mro__:
        if base.__name__ in kinds and base.__module__.startswith("matplotlib."):
            return True
    return False


def class_of(value: object) -> str:
    return type(value).__name__
