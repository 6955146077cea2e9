"""uvloop's own create_task is compiled, so its callers are probed. Other programs do not pay for that."""

from .. import Adapter, Probe
from ._kit.jobs import task_in

ADAPTER = Adapter(
    "uvloop",
    [
        Probe("asyncio.tasks:create_task", handoff=task_in("coro", pooled=True)),
        Probe("asyncio.tasks:ensure_future", handoff=task_in("coro_or_future", pooled=True)),
        # Up to 3.13 each new task is added to a WeakSet, also by `loop.create_task`.
        Probe("_weakrefset:WeakSet.add", handoff=task_in("item", pooled=True)),
    ],
    packages="uvloop",
    own_work=(),
)
