"""pending(): the work that has not finished, where it waits, and where it was started."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType

from .._capture.core import core
from .._capture.hook import NO_ARGUMENT
from .._capture.job import Job
from .._capture.origin import Origin
from .._capture.running import running_in
from .._render.settings import in_force
from .._render.tracebacks import format_entries
from . import monitor, roster
from .adapter import Unfinished

_MOST_NAMES = 3


def pending() -> str:
    """Each thread, running job and unfinished task, as text, grouped by origin."""
    view = in_force().view
    groups: dict[object, dict[str, list[str]]] = {}  # by origin, and then by where they wait: their labels
    origins: dict[object, Origin | None] = {}
    for label, origin, frames in [*_threads(), *roster.unfinished_work()]:
        for index in reversed(range(len(frames))):
            job = running_in(frames[index])
            if job is not None and job.origin is not None and _is_at_work(job, frames[index:]):
                label, origin, frames = f"{job.label} in {label}", job.origin, frames[index:]
                break
        key: object = None if origin is None else view.places(origin)
        origins[key] = origin
        groups.setdefault(key, {}).setdefault(_text(_as_origin(frames)), []).append(label)

    parts = []
    for key, places in sorted(groups.items(), key=lambda group: -sum(map(len, group[1].values()))):
        origin, count = origins[key], sum(map(len, places.values()))
        if origin is None or not key:
            parts.append(f"\n{count} with no recorded origin.\n")
        else:
            parts.append(f"\n{count} started here:\n{_text(origin)}")
        parts += [
            f"{len(labels)} waiting ({_names(labels)}) here:\n{text}" for text, labels in places.items()
        ]
    return "".join(parts).lstrip("\n")


def _threads() -> Iterator[Unfinished]:
    threading = sys.modules.get("threading")
    threads = {thread.ident: thread for thread in threading.enumerate()} if threading else {}
    for number, top in sys._current_frames().items():
        frames = [top]
        while frames[-1].f_back is not None:
            frames.append(frames[-1].f_back)
        frames.reverse()
        label = f"the thread {threads[number].name if number in threads else 'of the main code'}"
        yield _innermost_job(label, frames)


def _innermost_job(label: str, frames: list[FrameType]) -> Unfinished:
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


def _text(origin: Origin) -> str:
    return format_entries(in_force().view.folded(origin)) or "  [in no code of the program]\n"


def _names(labels: list[str]) -> str:
    names = list(dict.fromkeys(" ".join(label.split()) for label in labels))
    return ", ".join(names[:_MOST_NAMES] + ["..."] * (len(names) > _MOST_NAMES))
