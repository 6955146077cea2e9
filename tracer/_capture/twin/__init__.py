"""The capture core in Python. The files in c/ do the same, faster, and pass the same tests."""

from .audit import watch_audit_event
from .callers import is_outside
from .events import on_return, on_start, on_unwind, on_yield
from .exceptions import drop_empty_dict, keep_state, state_of
from .faults import configure
from .kept import keep_with, kept_with
from .origin import Call, Snapshot
from .queues import find_workers_with, forget_queued_items
from .running import Running, count_report, enter, running_by_frame
from .sites import HookFields, watch
from .store import set_origin, stored_origin
from .variables import instances_in
from .walk import capture, capture_at, fetch_with, find_bases_with

__all__ = [
    "Call",
    "HookFields",
    "Running",
    "Snapshot",
    "capture",
    "capture_at",
    "configure",
    "count_report",
    "drop_empty_dict",
    "enter",
    "fetch_with",
    "find_bases_with",
    "find_workers_with",
    "forget_queued_items",
    "instances_in",
    "is_outside",
    "keep_state",
    "keep_with",
    "kept_with",
    "on_return",
    "on_start",
    "on_unwind",
    "on_yield",
    "running_by_frame",
    "set_origin",
    "state_of",
    "stored_origin",
    "watch",
    "watch_audit_event",
]
