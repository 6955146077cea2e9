"""SQLAlchemy's warnings carry no object. The frame that warned has it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

from .._kit.resources import unraisable
from .causes import Candidate, Flush, making
from .connections import last_checkout
from .records import State
from .reporting import report
from .statements import is_call


def shown(frame: FrameType, _: None) -> None:
    sender = frame.f_back
    if sender and is_call(sender, "sqlalchemy.util.langhelpers", "_warnings_warn"):
        report(frame.f_locals["msg"].message, None, _candidates(sender), printed=True)


def raised(frame: FrameType, error: BaseException) -> None:
    """A filter has made the warning an error."""
    if isinstance(error, Warning):
        report(error, None, _candidates(frame))
        site = _site_of(frame)
        if site and is_call(site, "sqlalchemy.pool.base", "_finalize_fairy"):
            unraisable.watch()  # it is about to be an ignored exception


def _site_of(sender: FrameType) -> FrameType | None:
    """The caller of `util.warn`."""
    return sender.f_back and sender.f_back.f_back


def _candidates(sender: FrameType) -> list[Candidate]:
    site = _site_of(sender)
    find = _SITES.get((site.f_globals.get("__name__", ""), site.f_code.co_name)) if site else None
    return find(site.f_locals) if site and find else []


def _making(state: State | None) -> list[Candidate]:
    """An object that was loaded has no line."""
    return [] if state is None or state.key is not None else [making(state)]


def _flushed(variables: Mapping[str, Any]) -> list[Candidate]:
    """It has just got its key, so only the session says whether it is new."""
    state = variables["state"]
    return [making(state)] if state in variables["self"]._new else []


def _collected(variables: Mapping[str, Any]) -> list[Candidate]:
    origin = last_checkout(variables["connection_record"])
    return [Candidate(origin, "the checkout of a connection that was never returned")]


def _deleted(variables: Mapping[str, Any]) -> list[Candidate]:
    """Some of the rows were gone already, and the count does not say which."""
    flush, table = Flush(variables["uowtransaction"]), variables["table"]
    states = [state for state in flush.deleted() if table in state.mapper._pks_by_table]
    return [each for state in states for each in flush.deleting(state)]


_SITES: dict[tuple[str, str], Callable[[Mapping[str, Any]], list[Candidate]]] = {
    ("sqlalchemy.pool.base", "_finalize_fairy"): _collected,
    # "New instance ... conflicts with persistent instance"
    ("sqlalchemy.orm.persistence", "_organize_states_for_save"): lambda found: _making(found["state"]),
    # "Identity map already had an identity for ..."
    ("sqlalchemy.orm.session", "_register_persistent"): _flushed,
    # "Object of type ... not in session"
    ("sqlalchemy.orm.unitofwork", "register_object"): lambda found: _making(found["state"]),
    ("sqlalchemy.orm.dependency", "_synchronize"): lambda found: _making(found["child"]),
    # "DELETE statement on table ... expected to delete ..."
    ("sqlalchemy.orm.persistence", "_emit_delete_statements"): _deleted,
}
