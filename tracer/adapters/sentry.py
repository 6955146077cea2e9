"""Sentry's SDK. It wraps the program's threads, jobs and tasks, and so stands between it and its engines."""

from __future__ import annotations

import sys
from threading import current_thread
from types import FrameType

from .. import Adapter, Probe
from ._kit import deliveries
from ._kit.jobs import blame, thread_label


def _thread_failed(frame: FrameType, _: None) -> None:
    """Sentry reports from inside the thread's `run`, before `threading` hears of the failure."""
    thread = current_thread()
    error = sys.exception()
    blame(error, thread, thread_label(thread, error))


def _task_failed(frame: FrameType, _: None) -> None:
    """It also reports from inside a Celery task."""
    deliveries.failed(frame, sys.exception())


_WITH_THREADS = "worker monitor sessions profiler _log_batcher _metrics_batcher _span_batcher".split()

ADAPTER = Adapter(
    "sentry",
    [
        Probe("sentry_sdk.integrations.threading:_capture_exception", on_start=_thread_failed, optional=True),
        Probe("sentry_sdk.integrations.celery:_capture_exception", on_start=_task_failed, optional=True),
    ],
    packages="sentry_sdk",
    own_work=[f"sentry_sdk.{module}" for module in _WITH_THREADS],
)
