"""A traced client's lease on the worker plugin. The scheduler removes the plugin when the last one ends."""

from __future__ import annotations

import os
import pickle
import sys
import weakref
from dataclasses import dataclass
from functools import partial
from itertools import count
from types import FrameType
from typing import Any

from .._kit import raise_if_interruption
from . import inbox
from .shipped import NAME
from .shipping import Remote

_WAIT = 2.0  # seconds; a worker that is slower than this gets or loses the plugin a little later


@dataclass(frozen=True, slots=True)
class _Lease:
    name: str
    process: int  # a forked child has a copy of the client, but not the thread that runs its loop
    request: Any  # the future of the request that takes it


_leases: weakref.WeakKeyDictionary[Any, _Lease] = weakref.WeakKeyDictionary()  # by client
_numbers = count()


def client_started(frame: FrameType, _: object) -> None:
    if frame.f_locals["self"]._asynchronous:  # nothing can wait for the plugin later, so send it early
        take(frame, None)


def take(frame: FrameType, _: None) -> None:
    client = frame.f_locals["self"]
    if client in _leases or client.status != "running":
        return
    # The scheduler subscribes the client. This idle handler stays afterwards, because the client logs an
    # error if an event that was already on its way finds none.
    client._event_handlers[NAME] = partial(inbox.from_cluster, weakref.ref(client))
    name = f"{client.id}-{next(_numbers)}"
    plugin = pickle.dumps(Remote("make_worker_plugin()"))
    remover = pickle.dumps(Remote("remove_worker_plugin"))
    request = _ask_scheduler(client, "take_lease", name, client.id, plugin, remover)
    lease = _Lease(name, os.getpid(), request)
    if _leases.setdefault(client, lease) is not lease:  # another thread was quicker
        _ask_scheduler(client, "end_lease", name, after=request)
    _wait(client, request)


def client_closing(frame: FrameType, _: None) -> None:
    """The scheduler would end the lease by itself, but only after `close` has returned."""
    client = frame.f_locals["self"]
    if _can_wait(client):
        _end(client)


def connection_lost(frame: FrameType, _: None) -> None:
    """The scheduler ends the lease, so the next job must take another."""
    _leases.pop(frame.f_locals["self"], None)


def end_all() -> None:
    for client in list(_leases):
        _end(client)


def _end(client: Any) -> None:
    lease = _leases.pop(client, None)
    if lease is None or lease.process != os.getpid() or client.status != "running":
        return
    if client.loop.asyncio_loop.is_running():
        _wait(client, _ask_scheduler(client, "end_lease", lease.name, after=lease.request))


def _ask_scheduler(client: Any, function: str, *args: object, after: Any = None) -> Any:
    """Runs a function of `shipped.py` there. Only `after` keeps two requests in order."""
    asyncio = sys.modules["asyncio"]

    async def ask() -> None:
        try:
            if after is not None:
                await asyncio.shield(asyncio.wrap_future(after))
            await client.run_on_scheduler(Remote(function), *args)
        except Exception as error:  # reports then list candidates, or the lease ends with the connection
            raise_if_interruption(error)

    return asyncio.run_coroutine_threadsafe(ask(), client.loop.asyncio_loop)


def _can_wait(client: Any) -> bool:
    return not (client._asynchronous or client.asynchronous)


def _wait(client: Any, request: Any) -> None:
    if _can_wait(client):
        sys.modules["concurrent.futures"].wait([request], _WAIT)
