"""Keeps `torch.compile` from compiling the tracer. `torch.compiler.disable` would import Dynamo."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType

import torch

_PACKAGE = __name__.partition(".")[0] + "."


def hide_from_dynamo(*hooks: Callable[..., object]) -> None:
    """It would compile them, and all that they call."""
    for hook in hooks:
        _skip(hook.__code__)


def hide_the_tracer_from_dynamo() -> None:
    """An older Dynamo also compiles what `sys.monitoring` calls, so any function of the tracer is at risk.

    It leaves alone a frame that has no tensor and does not name `torch`, such as the standard library's.
    """
    for name, module in list(sys.modules.items()):
        if name.startswith(_PACKAGE) and type(module) is ModuleType:
            for code in _code_in(list(vars(module).values()), name):
                _skip(code)


def _code_in(values: Iterable[object], module: str) -> Iterator[CodeType]:
    for value in values:
        if type(value) is CodeType:
            yield value
            yield from _code_in(value.co_consts, module)
        elif type(value) is FunctionType and value.__globals__.get("__name__") == module:
            yield from _code_in([value.__code__], module)
        elif isinstance(value, type) and value.__module__ == module:
            members = [member for member in vars(value).values() if not isinstance(member, type)]
            yield from _code_in(members, module)


def _skip(code: CodeType) -> None:
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "skip_code"):  # up to 2.6, where it does not cover what the function calls
        frames.skip_code(code)
    else:
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
