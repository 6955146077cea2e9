"""httpx: who closed a client that is used again."""

from __future__ import annotations

from typing import Any

from .. import Adapter, Place

_CLOSED = Place("The client was closed here:")
_CLOSERS = ("Client.close", "Client.__exit__", "AsyncClient.aclose", "AsyncClient.__aexit__")
_USERS = ("Client.send", "Client.__enter__", "AsyncClient.send", "AsyncClient.__aenter__")


def _is_open(client: Any) -> bool:
    return not client.is_closed


ADAPTER = Adapter(
    "httpx",
    [
        *(_CLOSED.remembered_at(f"httpx:{name}", when=_is_open) for name in _CLOSERS),
        *(
            _CLOSED.shown_at(f"httpx:{name}", raising=RuntimeError, label="the use of a closed client")
            for name in _USERS
        ),
    ],
)
