"""httpx: who closed a client that is used again."""

from __future__ import annotations

from types import FrameType
from typing import Any

from .. import Adapter, Place, Probe
from ._kit.resources import label_for_closed

_CLOSED = Place("The client was closed here:")
_CLOSERS = ("Client.close", "Client.__exit__", "AsyncClient.aclose", "AsyncClient.__aexit__")
_USERS = ("Client.send", "Client.__enter__", "AsyncClient.send", "AsyncClient.__aenter__")


def _is_open(client: Any) -> bool:
    return not client.is_closed


def _failed(frame: FrameType, error: BaseException) -> None:
    label = label_for_closed("client", frame, error, "TransportError")
    if label is not None:
        _CLOSED.show(error, frame.f_locals["self"], label=label)


ADAPTER = Adapter(
    "httpx",
    [
        *(_CLOSED.remembered_at(f"httpx:{name}", when=_is_open) for name in _CLOSERS),
        *(Probe(f"httpx:{name}", on_raise=_failed, reads="self") for name in _USERS),
    ],
)
