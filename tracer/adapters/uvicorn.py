"""A request is uvicorn's own work, and continues nothing. Its workers are new processes."""

from __future__ import annotations

import os
import sys
import warnings
from contextlib import suppress
from functools import cache

from .. import Adapter, Probe, Resumes, TracerWarning

_HINT = (
    "uvicorn serves from new processes, which this trace does not cover; "
    "use `python -m tracer run --subprocesses`, or start a trace in the application's module"
)


def _worker_made(*_: object) -> None:
    if os.environ.get("TRACER") != "1":
        _hint_once()


@cache
def _hint_once() -> None:
    try:
        warnings.warn_explicit(_HINT, TracerWarning, "<op-tracer>", 0, module="tracer")
    except TracerWarning:  # `-W error` must not make it the program's trouble
        with suppress(AttributeError, OSError, ValueError):
            sys.stderr.write(f"<op-tracer>:0: TracerWarning: {_HINT}\n")


def _starts_afresh(function: str, optional: bool = False) -> Probe:
    """`self` has no origin, so a capture ends at this frame."""
    return Probe(
        f"uvicorn.protocols.{function}", handoff=Resumes("self", None, pooled=True), optional=optional
    )


ADAPTER = Adapter(
    "uvicorn",
    [
        _starts_afresh("http.h11_impl:RequestResponseCycle.run_asgi"),
        _starts_afresh("http.httptools_impl:RequestResponseCycle.run_asgi"),
        _starts_afresh("http.zttp_impl:RequestResponseCycle.run_asgi", optional=True),
        _starts_afresh("http.zttp_h2_impl:RequestResponseCycle.run_asgi", optional=True),
        # The last `send` of one request calls these, and they start the next one on its connection.
        _starts_afresh("http.h11_impl:H11Protocol.on_response_complete"),
        _starts_afresh("http.httptools_impl:HttpToolsProtocol.on_response_complete"),
        _starts_afresh("http.zttp_impl:ZttpProtocol.on_response_complete", optional=True),
        _starts_afresh("http.zttp_h2_impl:ZttpH2Protocol.on_response_complete", optional=True),
        Probe("uvicorn._subprocess:get_subprocess", on_start=_worker_made),
    ],
    own_work="uvicorn",
)
