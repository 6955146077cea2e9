"""The children of Trio's nurseries, and the jobs of its threads."""

from __future__ import annotations

import sys
from types import FrameType

from .. import Adapter, Probe, Resumes, capture, set_origin
from ._kit.channels import Channels
from ._kit.generators import ITERATED, closing_failed
from ._kit.jobs import blame, name_of_failed, task_in


def _job_sent(frame: FrameType, _: None) -> None:
    """The op is the closure that `to_thread.run_sync` makes for each call."""
    if frame.f_back is not None and frame.f_back.f_code.co_name == "to_thread_run_sync":
        set_origin(frame.f_locals["fn"], capture())


def _job_failed(frame: FrameType, error: BaseException) -> None:
    if frame.f_back is not None:
        name = name_of_failed(frame.f_locals["sync_fn"], error)
        blame(error, frame.f_back.f_locals.get("sync_fn"), f"the thread job {name}")


def _error_logged(frame: FrameType, _: None) -> None:
    """Trio catches the error of a generator that it closes, and logs it."""
    caller = frame.f_back
    if caller is not None and caller.f_code.co_qualname == "AsyncGenerators._finalize_one":
        closing_failed(sys.exception(), caller.f_locals.get("agen"))


_CHANNELS = Channels(item="value", buffer="data", senders="send_tasks", waiter=("task", "task"))

ADAPTER = Adapter(
    "trio",
    [
        # The first function that is handed the coroutine, and it runs in the stack of start_soon().
        Probe("trio._core._run:Task.__init__", handoff=task_in("coro")),
        Probe("trio._core._thread_cache:start_thread_soon", on_start=_job_sent, reads="fn"),
        # A worker thread calls each job through this function.
        Probe("outcome:capture", handoff=Resumes("sync_fn", "in a thread job started here")),
        Probe("trio._threads:to_thread_run_sync.<locals>.worker_fn", on_raise=_job_failed, reads="sync_fn"),
        *_CHANNELS.probes("trio._channel:MemorySendChannel", "trio._channel:MemoryReceiveChannel"),
        ITERATED.opened_at(
            "trio._core._asyncgens:AsyncGenerators.install_hooks.<locals>.firstiter", "agen", optional=True
        ),
        Probe("logging:Logger.exception", on_start=_error_logged),
    ],
    stop=_CHANNELS.forget,
    packages="trio",
    hide="outcome",
    own_work=[
        "trio._core._run:unrolled_run",
        "trio._core._run:init",  # the main task, whose traceback already shows who runs it
        "trio._core._asyncgens",
        "trio._core._entry_queue",
        "trio._core._thread_cache:__init__",
        "trio._channel",
        "trio._dtls",
        "trio._file_io",
        "trio._highlevel_open_tcp_stream",
        "trio._highlevel_serve_listeners",
        "trio._path",
        "trio._socket",
        "trio._subprocess",
        "trio._threads:in_trio_thread",
    ],
    relies_on=["trio._threads:to_thread_run_sync()", "trio._core._run:Runner.init()"],
)
