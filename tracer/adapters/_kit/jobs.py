"""What the adapters for threads, pools and tasks have in common."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache, partial
from threading import Thread, Timer
from types import BuiltinFunctionType, CodeType, CoroutineType, FrameType, FunctionType, MethodType

from ... import Origin, Probe, Puts, Spawns, Takes, attach, origin_of, owner_of, running
from ..._blame.libraries import is_frameworks_own
from ..._blame.state import tell_running_op
from ..._capture.core import core
from ..._probes import precedents
from ..._probes.attach import is_a_failure
from ..._render.settings import in_force, keep_decision
from . import frames_of
from .items import place_in_a_gather

# Gives a task's coroutine a function that names its canceller, if an error came from that cancellation.
set_cancellation = core.set_cancellation
innermost_frame = core.innermost_frame  # where a coroutine waits, or None


def ask_once(question: Callable[[Origin], bool], origin: Origin) -> bool:
    """The answer is kept for as long as the same settings are in force."""
    key = core.identities(question, origin)
    known: tuple[bool, Origin] | None = precedents.table.get(key)
    if known is None:
        settings = in_force()
        known = question(origin), origin
        keep_decision(key, known, settings)
    return known[0]


def programs_origin(op: object) -> Origin | None:
    """The op's origin, unless an engine or a framework made the op for itself."""
    origin = origin_of(op)
    return origin if origin is not None and ask_once(_is_the_programs, origin) else None


def _is_the_programs(origin: Origin) -> bool:
    owner = owner_of(origin)
    if owner == "engine":
        return False  # that engine's own adapter reports the failure
    return owner != "library" or not is_frameworks_own(origin, in_force().view)


def blame(error: object, op: object, label: str, details: dict[str, str] | None = None) -> None:
    origin = programs_origin(op)
    if origin is not None and isinstance(error, BaseException):
        attach(error, origin, label=label, details=details, is_job=True)


def continue_in(frame: FrameType, origin: Origin | None) -> None:
    """What this frame builds continues `origin`, and not its callers, until this is called with None.

    It does for a generator's closure what `Resumes` does for an argument.
    """
    if origin is None:
        core.running_by_frame.pop(id(frame), None)
    else:
        core.enter(running(origin, "a job"), frame)


def queue_probes(module: str, items: str) -> list[Probe]:
    """The queues for threads and those for tasks have the same three classes."""
    probes = []
    for name in ("Queue", "LifoQueue", "PriorityQueue"):
        takes = Takes(items, newest_first=name == "LifoQueue")
        probes.append(Probe(f"{module}:{name}._put", handoff=Puts(items)))
        probes.append(Probe(f"{module}:{name}._get", handoff=takes))
    return probes


def task_in(argument: str, pooled: bool = False) -> Spawns:
    return Spawns(argument, "in a task started here", _task_failed, pooled=pooled)


def _task_failed(coroutine: CoroutineType[object, object, object], error: BaseException) -> None:
    canceller = None
    if not isinstance(error, Exception):
        find_canceller = core.cancellation_of(coroutine)
        if find_canceller is not None:
            canceller = find_canceller(error)
        if canceller is None and not is_a_failure(error, in_force()):
            return
    if canceller is None:
        details = place_in_a_gather(coroutine)
        if details is not None:
            _report_task(coroutine, error, None, details)
            return
    state = core.follow_precedent(precedents.table, coroutine, error, canceller)
    if state is None:
        make_report = partial(_report_task, coroutine, error, canceller, None)
        precedents.establish(coroutine, error, canceller, make_report)
    elif core.running_by_frame:
        tell_running_op(state)


def _report_task(
    coroutine: CoroutineType[object, object, object],
    error: BaseException,
    canceller: Origin | None,
    details: dict[str, str] | None,
) -> bool:
    """True if the report would be the same whatever the error's traceback."""
    origin = programs_origin(coroutine)
    if origin is None:
        return False
    code = coroutine.cr_code
    name, is_a_wrapper = _describe(coroutine.__qualname__, code.co_qualname, code.co_filename)
    if is_a_wrapper:
        name = first_of_the_program(error) or name
    label = f"the task {name}"
    if canceller is not None:
        attach(error, origin, label=label, related={"It was cancelled here:": canceller}, printed=True)
        return not is_a_wrapper
    attach(error, origin, label=label, details=details, is_job=True)
    return not is_a_wrapper and owner_of(origin) == "program"


def thread_label(thread: Thread, error: BaseException | None) -> str:
    if isinstance(thread, Timer) and error is not None:
        return f"the timer {name_of_failed(thread.function, error)}"
    # A thread has dropped its target by now, but its default name is like "Thread-1 (resize)".
    default_name = re.fullmatch(r"Thread-\d+ \((.+)\)", thread.name)
    name = None if error is None else first_of_the_program(error)
    if default_name and not (name or "").endswith(f".{default_name[1]}"):
        name = default_name[1]
    return f"the thread {name}" if name else f"a {type(thread).__name__}"


def name_of_failed(function: object, error: BaseException) -> str:
    """The name of a job's function, or of the program's function that a library's wrapper called."""
    function = _unbound(function)
    if type(function) is FunctionType:
        return _past_wrappers(function.__qualname__, function.__code__, error)
    if type(function) is BuiltinFunctionType and function.__qualname__ == "Context.run":
        return first_of_the_program(error) or ""
    return name_of(function)


def _past_wrappers(name: str, code: CodeType, error: BaseException) -> str:
    short, is_a_wrapper = _describe(name, code.co_qualname, code.co_filename)
    if is_a_wrapper:
        return first_of_the_program(error) or short
    return short


@lru_cache(maxsize=512)
def _describe(name: str, name_in_code: str, filename: str) -> tuple[str, bool]:
    """A function's short name, and whether it only wraps a function of the program."""
    is_renamed = name != name_in_code  # as by functools.wraps
    owner = owner_of(filename)
    is_an_engines_closure = owner == "engine" and "<locals>" in name
    return _short(name), not is_renamed and (owner == "library" or is_an_engines_closure)


def first_of_the_program(error: BaseException) -> str | None:
    for frame in frames_of(error):
        code = frame.f_code
        # Generated code and Cython's frames name no real file.
        if owner_of(str(frame.f_globals.get("__file__") or code.co_filename)) == "program":
            return _short(code.co_qualname)
    return None


def name_of(function: object) -> str:
    """Never a repr, which may hold the program's data, nor a proxy's `__getattr__`, which may do anything."""
    function = _unbound(function)
    owner = type if issubclass(type(function), type) else object
    try:
        name = owner.__getattribute__(function, "__qualname__")
    except AttributeError:
        name = None
    return _short(name) if isinstance(name, str) else type(function).__name__


def _unbound(function: object) -> object:
    while issubclass(type(function), partial):
        function = object.__getattribute__(function, "func")
    while type(function) is MethodType:
        function = function.__func__
    return function


def _short(name: str) -> str:
    return name.rpartition("<locals>.")[2]
