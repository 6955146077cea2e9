"""aiohttp's client: who opened what was never closed, and who closed a session that is used again."""

from __future__ import annotations

from types import FrameType

from .. import Adapter, Place, Probe, options
from ._kit.resources import text_for_finaliser

_CLOSED = Place("The session was closed here:")


def _logged(frame: FrameType, _: None) -> None:
    """A finaliser also logs "Unclosed client session". The record's `stack_info` is printed below that."""
    record = frame.f_locals["record"]
    if record.name != "asyncio" or type(record.msg) is not str or not record.msg.startswith("Unclosed "):
        return
    if options().notes and not record.stack_info:
        record.stack_info = text_for_finaliser(frame)


ADAPTER = Adapter(
    "aiohttp",
    [
        Place("The session was opened here:").opened_at("aiohttp.client:ClientSession.__init__"),
        Place("The connector was opened here:").opened_at("aiohttp.connector:BaseConnector.__init__"),
        Place("The request was made here:").opened_at("aiohttp.client_reqrep:ClientResponse.__init__"),
        Place("The connection was taken here:").opened_at("aiohttp.connector:Connection.__init__"),
        Probe("logging:Logger.handle", on_start=_logged, reads="record"),
        _CLOSED.remembered_at("aiohttp.client:ClientSession.close", when=lambda session: not session.closed),
        _CLOSED.shown_at(
            "aiohttp.client:ClientSession._request", raising=RuntimeError, label="the use of a closed session"
        ),
    ],
)
