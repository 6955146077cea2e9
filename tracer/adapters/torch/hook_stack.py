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


class _Stack:
    def __init__(self) -> None:
        self.own: Hook | None = None
        self.above: list[Hook] = []  # the program's, oldest first
        self.is_suspended = False


class _Thread(threading.local):
    """One attribute, since reading those of a `threading.local` is slow and each backward pass does so."""

    def __init__(self) -> None:
        self.stack = _Stack()


_thread = _Thread()
_push = torch._C._autograd._push_node_creation_hook
_pop = torch._C._autograd._pop_node_creation_hook


def add(hook: Hook) -> None:
    stack = _thread.stack
    if stack.own is None:
        _push(hook)
        stack.own = hook


def remove() -> None:
    stack = _thread.stack
    if stack.own is None or stack.is_suspended:
        stack.own, stack.is_suspended = None, False
        return
    for _ in range(len(stack.above) + 1):
        _pop()
    for hook in stack.above:
        _push(hook)
    stack.own, stack.above = None, []


def suspend() -> bool:
    """Takes the tracer's hook off until `resume`, if it is the top one."""
    stack = _thread.stack
    if stack.own is None or stack.above or stack.is_suspended:
        return False
    stack.is_suspended = True
    _pop()
    return True


def resume() -> None:
    stack = _thread.stack
    if stack.is_suspended:
        stack.is_suspended = False
        _push(stack.own)


def program_pushed(frame: FrameType, _: object) -> None:
    stack = _thread.stack
    if stack.own is not None and not stack.is_suspended:
        stack.above.append(frame.f_locals["self"].hook)


def program_popped(frame: FrameType, _: object) -> None:
    stack = _thread.stack
    if stack.above:
        stack.above.pop()
    elif stack.own is not None and not stack.is_suspended:
        # Its block began before the trace, so it has popped the tracer's hook and left its own.
        _pop()
        _push(stack.own)
