"""The children of AnyIO's task groups. AnyIO stays a library: its frames fold, and are not hidden."""

from __future__ import annotations

from .. import Adapter, Probe
from ._kit.channels import Channels
from ._kit.jobs import task_in

_STREAMS = Channels(
    item="item", buffer="buffer", senders="waiting_senders", waiter=("send_event", "receiver")
)

ADAPTER = Adapter(
    "anyio",
    [
        # The program's coroutine, before AnyIO wraps it. On Trio, that adapter sees each child.
        Probe("anyio._backends._asyncio:TaskGroup._spawn", handoff=task_in("coro"), optional=True),
        *_STREAMS.probes(
            "anyio.streams.memory:MemoryObjectSendStream", "anyio.streams.memory:MemoryObjectReceiveStream"
        ),
    ],
    stop=_STREAMS.forget,
)
