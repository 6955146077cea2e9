"""An optimiser's writes make no nodes. The versions of its parameters show that a step changed one."""

from __future__ import annotations

from types import FrameType
from typing import Any
from weakref import ref

from ... import Origin, capture
from .._kit import raise_if_interruption
from .modes import no_torch_function


class _LastStep:
    __slots__ = ("after", "before", "optimiser", "origin")

    def __init__(self, optimiser: object) -> None:
        self.optimiser = ref(optimiser)
        self.origin: Origin | None = None
        self.before: dict[int, int] = {}  # versions, by the id of each parameter
        self.after: dict[int, int] = {}


_last_steps: dict[int, _LastStep] = {}  # by the id of the optimiser


def step_started(frame: FrameType, _: None) -> None:
    optimiser = frame.f_locals["args"][0]
    step = _last_steps.get(id(optimiser))
    if step is None or step.optimiser() is not optimiser:
        for key in [key for key, each in list(_last_steps.items()) if each.optimiser() is None]:
            _last_steps.pop(key, None)
        step = _last_steps[id(optimiser)] = _LastStep(optimiser)
    step.origin, step.before, step.after = capture(), _versions_in(optimiser), {}


def step_ended(frame: FrameType, _: object) -> None:
    optimiser = frame.f_locals["self"]
    step = _last_steps.get(id(optimiser))
    if step is not None:
        step.after = _versions_in(optimiser)


def _versions_in(optimiser: Any) -> dict[int, int]:
    try:
        with no_torch_function():
            return {id(each): each._version for group in optimiser.param_groups for each in group["params"]}
    except (RuntimeError, AttributeError, KeyError) as error:  # an inference tensor has none, nor a stand-in
        raise_if_interruption(error)
        return {}


def step_that_changed(parameter: Any, saved_version: int) -> Origin | None:
    key = id(parameter)
    for step in list(_last_steps.values()):
        if saved_version <= step.before.get(key, -1) < step.after.get(key, -1):
            if key in _versions_in(step.optimiser()):  # or the id may be that of an earlier tensor
                return step.origin
    return None


def forget() -> None:
    _last_steps.clear()
