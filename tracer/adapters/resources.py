"""Files, sockets, sqlite connections and subprocesses, and the threads that keep Python from exiting.

The first three are compiled, so only their audit events show them. An audit hook cannot be removed, and it
slows every `id()` in the process. So it waits until a filter lets a ResourceWarning through.
"""

from __future__ import annotations

from types import FrameType

from .. import Adapter, Place, Probe
from ._kit.resources import WAITS_FOR_THREADS, record_audited_openings, unraisable, warning_filters

_IS_NOT_IGNORE = ("action", "ignore".__ne__)


def _may_warn() -> bool:
    for action, message, category, module, line in list(warning_filters()):
        covers_all = issubclass(ResourceWarning, category)
        if action != "ignore" and (covers_all or issubclass(category, ResourceWarning)):
            return True
        if covers_all and message is None and module is None and line == 0:
            return False
    return True


def _follow_filters(*_: object) -> None:
    if _may_warn():
        record_audited_openings(True)
        unraisable.watch()


def _exit_begun(frame: FrameType, _: None) -> None:
    """Ctrl-C from now on is an ignored exception."""
    if frame.f_globals["active_count"]() > 1:
        unraisable.watch()


ADAPTER = Adapter(
    "resources",
    [
        Probe("warnings:simplefilter", on_return=_follow_filters, when=_IS_NOT_IGNORE),
        Probe("warnings:filterwarnings", on_return=_follow_filters, when=_IS_NOT_IGNORE),
        Probe("warnings:resetwarnings", on_return=_follow_filters),
        Probe(f"threading:{WAITS_FOR_THREADS}", on_start=_exit_begun),
        Place("The subprocess was started here:").opened_at("subprocess:Popen.__init__"),
    ],
    start=_follow_filters,
    stop=lambda: record_audited_openings(False),
)
