"""aiohttp's client: who opened what was never closed, and who closed a session that is used again."""

from __future__ import annotations

import logging
from types import FrameType

from .. import Adapter, Place, Probe, options
from ._kit import fit_for_logs
from ._kit.resources import at_exit, label_for_closed, text_for_finaliser

_SESSION = Place("The session was opened here:")
_CONNECTOR = Place("The connector was opened here:")
_CLOSED = Place("The session was closed here:")
_CONNECTOR_CLOSED = Place("The session's connector was closed here:")


def _logged(frame: FrameType, _: None) -> None:
    """A finaliser also logs "Unclosed client session". The record's `stack_info` is printed below that."""
    record = frame.f_locals["record"]
    if record.name != "asyncio" or type(record.msg) is not str or not record.msg.startswith("Unclosed "):
        return
    if options().notes and not record.stack_info:
        text = text_for_finaliser(frame)
        record.stack_info = text and fit_for_logs(text)


def _is_logged() -> bool:
    return logging.getLogger("asyncio").isEnabledFor(logging.ERROR)


def _start() -> None:
    at_exit.is_logged.update({_SESSION.heading: _is_logged, _CONNECTOR.heading: _is_logged})


def _request_failed(frame: FrameType, error: BaseException) -> None:
    """A session is also closed when another one closes the connector that they share."""
    session = frame.f_locals["self"]
    label = label_for_closed("session", frame, error, "ClientConnectionError")
    if label is not None and session.closed:
        _CLOSED.show(error, session, label=label)
        if session.connector is not None and _CLOSED.get(session) is None:
            _CONNECTOR_CLOSED.show(error, session.connector, label=label)


ADAPTER = Adapter(
    "aiohttp",
    [
        _SESSION.opened_at("aiohttp.client:ClientSession.__init__"),
        _CONNECTOR.opened_at("aiohttp.connector:BaseConnector.__init__"),
        Place("The request was made here:").opened_at("aiohttp.client_reqrep:ClientResponse.__init__"),
        Place("The connection was taken here:").opened_at("aiohttp.connector:Connection.__init__"),
        Probe("logging:Logger.handle", on_start=_logged, reads="record"),
        _CLOSED.remembered_at("aiohttp.client:ClientSession.close", when=lambda session: not session.closed),
        _CONNECTOR_CLOSED.remembered_at(
            "aiohttp.connector:BaseConnector.close", when=lambda each: not each.closed
        ),
        Probe("aiohttp.client:ClientSession._request", on_raise=_request_failed, reads="self"),
    ],
    start=_start,
    stop=at_exit.is_logged.clear,
)
