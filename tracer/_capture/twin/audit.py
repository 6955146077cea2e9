"""Audit events."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

_handlers: dict[str, Callable[[tuple[Any, ...]], None]] = {}


def watch_audit_event(name: str, handler: Callable[[tuple[Any, ...]], None]) -> None:
    """An event's first handler gets its arguments for the rest of the process: no hook can be removed."""
    if not _handlers:
        sys.addaudithook(_on_audit_event)
    _handlers.setdefault(name, handler)


def _on_audit_event(name: str, arguments: tuple[Any, ...]) -> None:
    if _handlers and name in _handlers:  # it is None once the interpreter has cleared this module's globals
        _handlers[name](arguments)
