"""Where a new report goes besides its exception: the report file and `on_report`."""

from __future__ import annotations

import sys
from collections.abc import Callable

from .. import _faults
from .._blame.report import Priority, Report
from .._capture.running import callers_of
from .._render.settings import Settings
from . import report_file

type OnReport = Callable[[BaseException, Report], object]

_calls_under_way: list[None] = []


def publish(exception: BaseException, report: Report, settings: Settings) -> None:
    options = settings.options
    if (options.report is None and options.on_report is None) or report._final_priority() < Priority.PROGRAM:
        return
    if options.report is not None:
        report_file.write(options.report, exception, report._note())
    if options.on_report is not None and not _is_within_on_report():
        _call(options.on_report, exception, report)


def _call(on_report: OnReport, exception: BaseException, report: Report) -> None:
    _calls_under_way.append(None)
    try:
        # Inside a probe the whole thread has no events, and so would the greenlets that run while this waits.
        sys.call_tracing(on_report, (exception, report))
    except Exception as error:
        _faults.broke("on_report", error)
    finally:
        _calls_under_way.pop()


def _is_within_on_report() -> bool:
    """Then an op of its own has failed, and would fail again in each further call."""
    if not _calls_under_way:
        return False
    return any(frame.f_code is _call.__code__ for frame in callers_of(sys._getframe()))
