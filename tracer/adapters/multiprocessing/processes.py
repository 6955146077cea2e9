"""A `Process`. A forked child has its origin already, and any other is sent it."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any

from ... import Origin, Probe, Resumes, options, origin_of, owner_of, set_origin, trace
from .._kit.jobs import blame, name_of_failed
from .._kit.shadows import give_way

# What is unpickled must not fail, and the child may be another Python, which cannot load the tracer.
_ARRIVAL = """
import sys
path, sys.path = sys.path, [*sys.path, home]
try:
    from _op_tracer._shadows import tracers_imports
    with tracers_imports():
        from _op_tracer.adapters.multiprocessing.processes import receive
    receive(frames, settings)
except Exception:
    pass
finally:
    sys.path = path
"""
_SETTINGS = ("context", "full", "hide", "notes", "report", "show")

_is_armed = False
_received: list[Origin] = []  # by a child, until it has unpickled its Process


class _Parcel:
    """Calls `receive` in the process that unpickles it."""

    def __init__(self, origin: Origin) -> None:
        self._variables = {
            "home": os.path.dirname(__file__).rsplit(os.sep, 3)[0],
            "frames": origin.to_dicts(),
            "settings": {name: getattr(options(), name) for name in _SETTINGS},
        }

    def __reduce__(self) -> tuple[object, ...]:
        return exec, (_ARRIVAL, self._variables)


def note_start() -> None:
    global _is_armed
    _is_armed = True


def note_stop() -> None:
    global _is_armed
    _is_armed = False


def receive(frames: list[dict[str, Any]], settings: dict[str, Any]) -> None:
    _received[:] = [Origin.from_frames(frames)]
    if not _is_armed:
        trace(adapters="multiprocessing", signals=False, **settings).start()


def _child_prepared(frame: FrameType, preparation: dict[str, object]) -> None:
    """This dict goes ahead of the pickled Process. The child ignores the keys that it does not know."""
    launcher = frame.f_back
    if launcher is None or "process_obj" not in launcher.f_code.co_varnames:
        return  # the fork server itself
    origin = origin_of(launcher.f_locals["process_obj"])
    # The workers of a pool or a library are left alone: they report their jobs' failures themselves.
    if origin is not None and any(owner_of(file) == "program" for file, _ in origin.calls()[:1]):
        preparation["op_tracer"] = _Parcel(origin)


def _child_gets_its_path(frame: FrameType, _: None) -> None:
    """The child's trace started before this, so it could not know the names of the program's files."""
    give_way(frame.f_locals["data"].get("sys_path", []))


def _child_started(frame: FrameType, _: None) -> None:
    if _received:
        set_origin(frame.f_locals["self"], _received.pop())


def _blame_process(error: BaseException | None, process: object) -> None:
    target = vars(process).get("_target")
    name = type(process).__name__  # of a subclass with its own `run`
    if target is not None and error is not None:
        name = name_of_failed(target, error)
    blame(error, process, f"the process {name}")


def _process_failed(frame: FrameType, error: BaseException) -> None:
    _blame_process(error, frame.f_locals["self"])


def _error_printed(frame: FrameType, _: None) -> None:
    """The only place to see the failure of a subclass that has its own `run`."""
    if frame.f_back is not None and frame.f_back.f_code.co_qualname == "BaseProcess._bootstrap":
        _blame_process(sys.exception(), frame.f_back.f_locals["self"])


_PROCESS = "multiprocessing.process:BaseProcess"

PROBES = [
    Probe(f"{_PROCESS}.__init__", builds=True),
    Probe(f"{_PROCESS}.run", on_raise=_process_failed, reads="self"),
    Probe("traceback:print_exc", on_start=_error_printed),
    Probe("multiprocessing.spawn:get_preparation_data", on_return=_child_prepared),
    Probe("multiprocessing.spawn:prepare", on_start=_child_gets_its_path, reads="data"),
    Probe(f"{_PROCESS}._bootstrap", on_start=_child_started, reads="self"),
    # A forked worker still has the stack of whoever made the pool start it.
    Probe(f"{_PROCESS}._bootstrap", handoff=Resumes("self", "in a process started here", pooled=True)),
]
RELIES_ON = [
    f"{_PROCESS}._bootstrap(self)",
    "multiprocessing.popen_spawn_posix:Popen._launch(process_obj)",
    "multiprocessing.popen_forkserver:Popen._launch(process_obj)",
]
