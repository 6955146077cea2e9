"""The capture core in Python. The files in c/ do the same, faster, and pass the same tests."""

from .audit import watch_audit_event
from .callers import is_outside
from .events import on_return, on_start, on_unwind, on_yield
from .exceptions import State, attributes_of, drop_empty_dict, ensure_state, state_of, store_report
from .faults import configure
from .kept import keep_with, kept_with
from .openings import keep_opening, openings, openings_by_name, record_audited_openings
from .origin import Call, Snapshot
from .precedents import follow_precedent, identities, precedent_key
from .queues import find_workers_with, forget_queued_items, item_key
from .running import Running, count_report, enter, innermost_frame, running_by_frame
from .sites import HookFields, watch
from .store import cancellation_of, set_cancellation, set_origin, stored_origin
from .variables import instances_in
from .walk import capture, capture_at, fetch_with, find_bases_with, find_shared_workers_with

__all__ = [
    "Call",
    "HookFields",
    "Running",
    "Snapshot",
    "State",
    "attributes_of",
    "cancellation_of",
    "capture",
    "capture_at",
    "configure",
    "count_report",
    "drop_empty_dict",
    "ensure_state",
    "enter",
    "fetch_with",
    "find_bases_with",
    "find_shared_workers_with",
    "find_workers_with",
    "follow_precedent",
    "forget_queued_items",
    "identities",
    "innermost_frame",
    "instances_in",
    "is_outside",
    "item_key",
    "keep_opening",
    "keep_with",
    "kept_with",
    "on_return",
    "on_start",
    "on_unwind",
    "on_yield",
    "openings",
    "openings_by_name",
    "precedent_key",
    "record_audited_openings",
    "running_by_frame",
    "set_cancellation",
    "set_origin",
    "state_of",
    "store_report",
    "stored_origin",
    "watch",
    "watch_audit_event",
]
