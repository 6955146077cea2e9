"""pending(): the work that has not finished, where it waits, and where it was started.

Listing the tasks reads the whole heap once.
"""

from __future__ import annotations

import sys
from _thread import get_ident
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from .._capture.core import core
from .._capture.hook import NO_ARGUMENT
from .._capture.job import Job
from .._capture.origin import Origin
from .._capture.running import callers_of, entered_by
from .._capture.tables import WeakTable
from .._render.folding import fold
from .._render.owners import PROGRAM
from .._render.settings import in_force
from .._render.tracebacks import format_entries
from . import monitor, roster
from .awaits import Waiter, describe_awaits

_MOST_NAMES = 3

thread_starts: WeakTable[Origin] = WeakTable()  # a thread's own origin is where it was made


class _Work(NamedTuple):
    label: str
    origin: Origin | None
    place: Origin  # where it waits
    is_held: bool = False
    start: Origin | None = None  # of a thread that was started on another line than it was made
    waiter: Waiter | None = None


def pending() -> str:
    """Each thread, running job and unfinished task, as text, grouped by origin; then who awaits whom."""
    return _listed(_all_work())


def pending_of_the_program() -> str:
    """Without the work that has no frame of the program, such as a notebook kernel's own threads."""
    view = in_force().view
    kept = []
    for work in _all_work():
        if view.has_program(work.place) or (work.origin is not None and view.has_program(work.origin)):
            kept.append(work)
    return _listed(kept)


def _all_work() -> list[_Work]:
    found = list(_threads())
    for each in roster.unfinished_work():
        waiter = Waiter(each[0], each[3], each[4]) if len(each) == 5 else None
        found.append(_work(*each[:3])._replace(waiter=waiter))
    return found


def _listed(work: list[_Work]) -> str:
    # The program's own work comes first among those that await, too.
    ranked = sorted(work, key=lambda each: not _is_the_programs(each))
    waiters = [each.waiter for each in ranked if each.waiter is not None]
    return "\n".join(filter(None, [_grouped(work), describe_awaits(waiters)]))


def threads_that_block_exit() -> str:
    return _grouped(list(_threads(only_blocking=True)))


def _work(label: str, origin: Origin | None, frames: list[FrameType] | None) -> _Work:
    if frames is None:
        return _Work(label, origin, _as_origin([]), is_held=True)
    for index in reversed(range(len(frames))):
        job = entered_by(frames[index])
        if job is not None and job.origin is not None and _is_at_work(job, frames[index:]):
            return _Work(f"{job.label} in {label}", job.origin, _as_origin(frames[index:]))
    return _Work(label, origin, _as_origin(frames))


def _is_the_programs(work: _Work) -> bool:
    """It runs the program's code, or the program itself started it."""
    view = in_force().view
    if view.has_program(work.place):
        return True
    return work.origin is not None and view.has_program(work.origin) and view.owner(work.origin) == PROGRAM


def _grouped(work: list[_Work]) -> str:
    view = in_force().view
    # By whether it is the program's, by origin, and by whether it runs at all: a connection is only held.
    groups: dict[tuple[bool, object, bool], list[_Work]] = {}
    for each in work:
        places = () if each.origin is None else view.places(each.origin)
        started = () if each.start is None else view.places(each.start)
        groups.setdefault((_is_the_programs(each), (places, started), each.is_held), []).append(each)
    # With no frame of the program anywhere, a library is the application, and its frames are what matters.
    folds = not view.full and any(is_own for is_own, _, _ in groups)

    parts = []
    for _, group in sorted(groups.items(), key=lambda item: (not item[0][0], -len(item[1]))):
        origin, start = group[0].origin, group[0].start
        if group[0].is_held and origin is not None:
            held = _names([each.label for each in group])
            parts.append(f"\n{len(group)} held ({held}), taken here:\n{_text(origin, folds)}")
            continue
        if origin is None or not view.places(origin):
            parts.append(f"\n{len(group)} with no recorded origin.\n")
        elif start is not None:
            parts.append(f"\n{len(group)} made here:\n{_text(origin, folds)}")
            parts.append(f"{len(group)} started here:\n{_text(start, folds)}")
        else:
            parts.append(f"\n{len(group)} started here:\n{_text(origin, folds)}")
        labels: dict[str, list[str]] = {}  # by the text of where they wait
        for each in group:
            labels.setdefault(_text(each.place, folds), []).append(each.label)
        parts += [f"{len(names)} waiting ({_names(names)}) here:\n{text}" for text, names in labels.items()]
    return "".join(parts).lstrip("\n")


def _threads(only_blocking: bool = False) -> Iterator[_Work]:
    threading = sys.modules.get("threading")
    threads = {thread.ident: thread for thread in threading.enumerate()} if threading else {}
    for number, top in sys._current_frames().items():
        if only_blocking and (number not in threads or threads[number].daemon or number == get_ident()):
            continue
        label = f"the thread {threads[number].name}" if number in threads else "a thread without a name"
        work = _work(*_innermost_job(label, list(callers_of(top))[::-1]))
        is_a_job = work.label != label
        yield work if is_a_job else _with_start(work, thread_starts.get(threads.get(number)))


def _with_start(thread: _Work, start: Origin | None) -> _Work:
    view = in_force().view
    if start is None or not view.places(start):
        return thread
    if thread.origin is None or not view.places(thread.origin):
        return thread._replace(origin=start)
    if view.location(start) == view.location(thread.origin):
        return thread
    return thread._replace(start=start)


def _innermost_job(label: str, frames: list[FrameType]) -> tuple[str, Origin | None, list[FrameType]]:
    for index in reversed(range(len(frames))):
        frame = frames[index]
        for hook in monitor.hooks_on(frame.f_code):
            if hook.resumes == NO_ARGUMENT:
                continue
            op = frame.f_locals.get(frame.f_code.co_varnames[hook.resumes])
            origin = core.stored_origin(getattr(op, hook.attribute, None) if hook.attribute else op)
            if origin is not None:
                return label if hook.pooled else f"a job in {label}", origin, frames[index:]
    return label, None, frames


def _is_at_work(job: core.Running, frames: list[FrameType]) -> bool:
    """A queue's worker may be waiting for its next item."""
    if not isinstance(job, Job):
        return True
    return all(frame.f_code.co_filename != job.queues_file for frame in frames)


def _as_origin(frames: list[FrameType]) -> Origin:
    return Origin.from_frames(
        (each.f_code.co_filename, each.f_lineno, each.f_code.co_name) for each in frames
    )


def _text(origin: Origin, folds: bool) -> str:
    view = in_force().view
    entries: Any = view.folded(origin)
    if folds and not view.has_program(origin):
        entries = fold(entries, view.owners, origin)
    return format_entries(entries) or "  [in no code of the program]\n"


def _names(labels: list[str]) -> str:
    names = list(dict.fromkeys(" ".join(label.split()) for label in labels))
    return ", ".join(names[:_MOST_NAMES] + ["..."] * (len(names) > _MOST_NAMES))
