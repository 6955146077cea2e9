"""The pytest plugin. It is a module of its own so that `tracer` is imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import Any

import pytest

_HELP = "show where failing deferred work was built"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("op-tracer").addoption("--tracer", action="store_true", help=_HELP)
    parser.addini("tracer", _HELP, type="bool", default=False)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("tracer") or config.getini("tracer"):
        import tracer

        # Without notes, since pytest.raises(match=...) reads them.
        config.add_cleanup(tracer.trace(notes=False).start().stop)
        config.pluginmanager.register(_Sections(), "op-tracer sections")


class _Sections:
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        import tracer

        outcome = yield
        for error in _related(call.excinfo.value) if outcome.failed and call.excinfo else ():
            if (report := tracer.explain(error)) is not None:
                section = f"origin of the {type(error).__name__}", str(report).strip()
                if hasattr(outcome.longrepr, "addsection"):
                    outcome.longrepr.addsection(*section)
                else:
                    outcome.sections.append(section)
        return outcome


def _related(error: BaseException) -> Iterator[BaseException]:
    """The exceptions that a traceback shows: causes, contexts and the members of groups."""
    found, seen = [error], {id(error)}
    for each in found:
        yield each
        earlier = each.__cause__ or (None if each.__suppress_context__ else each.__context__)
        for other in (earlier, *(each.exceptions if isinstance(each, BaseExceptionGroup) else ())):
            if other is not None and id(other) not in seen:
                seen.add(id(other))
                found.append(other)
