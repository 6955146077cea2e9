"""Loops, transports and async generators: who opened them, and who closed a loop that is used again."""

from __future__ import annotations

from asyncio import Task
from types import FrameType

from ... import Place, Probe
from .._kit.generators import ITERATED, closed_by, closing_failed

_LOOP = "asyncio.base_events:BaseEventLoop"
_TRANSPORTS = (
    "selector_events:_SelectorTransport",
    "proactor_events:_ProactorBasePipeTransport",
    "base_subprocess:BaseSubprocessTransport",
    "sslproto:_SSLProtocolTransport",
    "unix_events:_UnixReadPipeTransport",
    "unix_events:_UnixWritePipeTransport",
)

_OPENED = Place("The transport was opened here:")
_CLOSED = Place("The event loop was closed here:")
_SHUT_DOWN = Place("The loop's default pool was shut down here:")


def _error_reported(frame: FrameType, _: None) -> None:
    """The loop closes a generator as it shuts down, or else in a task whose coroutine is `aclose()`."""
    context = frame.f_locals["context"]
    if type(context) is dict:
        task = context.get("future", context.get("task"))
        generator = closed_by(task.get_coro()) if isinstance(task, Task) else context.get("asyncgen")
        closing_failed(context.get("exception"), generator)


PROBES = [
    *(_OPENED.opened_at(f"asyncio.{name}.__init__") for name in _TRANSPORTS),
    Place("The stream was opened here:").opened_at("asyncio.streams:StreamWriter.__init__"),
    Place("The event loop was made here:").opened_at(f"{_LOOP}.__init__"),
    _CLOSED.remembered_at(f"{_LOOP}.close", when=lambda loop: not loop.is_closed()),
    _CLOSED.shown_at(f"{_LOOP}._check_closed", raising=RuntimeError, label="the use of a closed event loop"),
    _SHUT_DOWN.remembered_at(
        f"{_LOOP}.shutdown_default_executor", when=lambda loop: _SHUT_DOWN.get(loop) is None
    ),
    _SHUT_DOWN.shown_at(
        f"{_LOOP}._check_default_executor", raising=RuntimeError, label="the use of a pool that was shut down"
    ),
    ITERATED.opened_at(f"{_LOOP}._asyncgen_firstiter_hook", "agen"),
    Probe(f"{_LOOP}.call_exception_handler", on_start=_error_reported, reads="context"),
]
