"""A request is uvicorn's own work, and continues nothing. Its workers are new processes."""

from __future__ import annotations

from .. import Adapter, Probe, Resumes
from ._kit.processes import warns_of_new_processes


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
        warns_of_new_processes("uvicorn._subprocess:get_subprocess", "uvicorn"),
    ],
    own_work="uvicorn",
)
