"""The capture core in Python. The files in c/ do the same, faster, and pass the same tests."""

# Every name here is exported.
# ruff: noqa: F401
# mypy: implicit-reexport

from .audit import watch_audit_event
from .callers import is_outside, self_at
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
