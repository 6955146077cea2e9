"""The tracer's place in this thread's stack of node creation hooks.

PyTorch can only push and pop, and a trace need not nest with the program's `with node_creation_hook(...)`.
So the hooks above the tracer's are tracked here. Otherwise each side could pop the other's hook.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch

type Hook = Callable[[Any], None]


class _Stack(threading.local):
    def __init__(self) -> None:
        self.own: Hook | None = None
        self.above: list[Hook] = []  # the program's, oldest first
        self.is_suspended = False


_stack = _Stack()


def add(hook: Hook) -> None:
    if _stack.own is None:
        torch._C._autograd._push_node_creation_hook(hook)
        _stack.own = hook


def remove() -> None:
    if _stack.own is None or _stack.is_suspended:
        _stack.own, _stack.is_suspended = None, False
        return
    for _ in range(len(_stack.above) + 1):
        torch._C._autograd._pop_node_creation_hook()
    for hook in _stack.above:
        torch._C._autograd._push_node_creation_hook(hook)
    _stack.own, _stack.above = None, []


def suspend() -> bool:
    """Takes the tracer's hook off until `resume`, if it is the top one."""
    if _stack.own is None or _stack.above or _stack.is_suspended:
        return False
    _stack.is_suspended = True
    torch._C._autograd._pop_node_creation_hook()
    return True


def resume() -> None:
    if _stack.is_suspended:
        _stack.is_suspended = False
        torch._C._autograd._push_node_creation_hook(_stack.own)


def program_pushed(frame: FrameType, _: object) -> None:
    if _stack.own is not None and not _stack.is_suspended:
        _stack.above.append(frame.f_locals["self"].hook)


def program_popped(frame: FrameType, _: object) -> None:
    if _stack.above:
        _stack.above.pop()
    elif _stack.own is not None and not _stack.is_suspended:
        # Its block began before the trace, so it has popped the tracer's hook and left its own.
        torch._C._autograd._pop_node_creation_hook()
        torch._C._autograd._push_node_creation_hook(_stack.own)
