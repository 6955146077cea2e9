"""The pytest plugin. It is a module of its own so that `tracer` is imported only when it is asked for."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Generator
from importlib import import_module
from types import ModuleType
from typing import Any

import pytest

_HELP = "show where failing deferred work was built"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("op-tracer").addoption("--tracer", action="store_true", help=_HELP)
    parser.addini("tracer", _HELP, type="bool", default=False)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("tracer") or config.getini("tracer"):
        tracer = import_module("_op_tracer")
        config.add_cleanup(_start(str(config.rootpath)).stop)
        config.pluginmanager.register(_Sections(tracer), "op-tracer sections")


def _start(folder: str) -> Any:
    configuration = import_module("_op_tracer._start.config")
    try:
        return configuration.start(configuration.options_for(folder), configuration.StartedBy.ENVIRONMENT)
    except configuration.UsageError as error:
        raise pytest.UsageError(f"op-tracer: {error}") from None


def pytest_collection_finish(session: pytest.Session) -> None:
    """Nothing is captured now, so a crash's origin can be sent to the real standard error."""
    crashes = sys.modules.get("_op_tracer._outputs.crashes") or sys.modules.get("tracer._outputs.crashes")
    if crashes is None:
        return
    descriptor = os.dup(2)
    session.config.add_cleanup(lambda: os.close(descriptor))
    session.config.add_cleanup(lambda: crashes.write_to(2))  # the last runs first
    crashes.write_to(descriptor)


class _Sections:
    def __init__(self, tracer: ModuleType) -> None:
        self.tracer = tracer
        self.warned: dict[str, list[str]] = {}  # by the text of a note: the tests whose warnings have it

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, nodeid: str) -> None:
        if self.tracer.options().notes:
            text = import_module("_op_tracer._probes.printers.warnings").text_on_recorded(warning_message)
            if text is not None:
                self.warned.setdefault(text, []).append(nodeid)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """A worker of pytest-xdist sends its warnings without their sources, so the notes go apart."""
        getattr(session.config, "workeroutput", {})["op-tracer"] = self.warned

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        for text, tests in getattr(node, "workeroutput", {}).get("op-tracer", {}).items():
            self.warned.setdefault(text, []).extend(tests)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self.warned or not terminalreporter.hasopt("w"):
            return
        terminalreporter.section("origins of the warnings", yellow=True)
        for text, tests in self.warned.items():
            more = f" and {len(tests) - 1} more" * (len(tests) > 1)
            terminalreporter.line(f"{tests[0] or 'outside any test'}{more}\n{text}\n")

    @pytest.hookimpl(hookwrapper=True)  # pluggy 1.0 has no `wrapper`, and would stop every run
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any]:
        # The origins get sections of their own, which no `--tb` style cuts or marks up.
        with import_module("_op_tracer._outputs.loans").withheld():
            result = yield
        if result.excinfo or call.excinfo is None:
            return
        outcome = result.get_result()
        if not outcome.failed or not self.tracer.options().notes:
            return
        errors = import_module("_op_tracer._blame.lookup").exceptions_in(call.excinfo.value)
        ignored = [each.__cause__ for each in errors if type(each) is pytest.PytestUnraisableExceptionWarning]
        for error in errors:
            report = self.tracer.explain(error)
            if report is None and any(error is each for each in ignored):
                # A finaliser's error has only a printed note.
                report = import_module("_op_tracer._outputs.printed").notes_for(error).get(id(error))
            if report is not None:
                section = f"origin of the {type(error).__name__}", str(report).strip()
                if hasattr(outcome.longrepr, "addsection"):
                    outcome.longrepr.addsection(*section)
                else:
                    outcome.sections.append(section)
