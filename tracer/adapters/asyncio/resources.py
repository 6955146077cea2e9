"""Loops, transports and async generators: who opened them, and who closed a loop that is used again."""

from __future__ import annotations

import gc
from asyncio import Task
from types import AsyncGeneratorType, FrameType

from ... import Place, Probe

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
_ITERATED = Place("The async generator was first iterated here:")


def _error_reported(frame: FrameType, _: None) -> None:
    """The loop closes a generator as it shuts down, or else in a task whose coroutine is `aclose()`."""
    context = frame.f_locals["context"]
    if type(context) is not dict or not isinstance(context.get("exception"), BaseException):
        return
    suspects, task = [context.get("asyncgen")], context.get("future")
    if isinstance(task, Task) and type(task.get_coro()).__name__ == "async_generator_athrow":
        suspects = gc.get_referents(task.get_coro())  # it has no attribute for its generator
    for generator in suspects:
        if type(generator) is AsyncGeneratorType:
            label = f"closing the async generator {generator.__qualname__.rpartition('<locals>.')[2]}"
            _ITERATED.show(context["exception"], generator, label=label)


PROBES = [
    *(_OPENED.opened_at(f"asyncio.{name}.__init__") for name in _TRANSPORTS),
    Place("The stream was opened here:").opened_at("asyncio.streams:StreamWriter.__init__"),
    Place("The event loop was made here:").opened_at(f"{_LOOP}.__init__"),
    _CLOSED.remembered_at(f"{_LOOP}.close", when=lambda loop: not loop.is_closed()),
    _CLOSED.shown_at(f"{_LOOP}._check_closed", raising=RuntimeError, label="the use of a closed event loop"),
    _ITERATED.opened_at(f"{_LOOP}._asyncgen_firstiter_hook", "agen"),
    Probe(f"{_LOOP}.call_exception_handler", on_start=_error_reported, reads="context"),
]
