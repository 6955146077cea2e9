"""uvloop's own create_task is compiled, so its callers are probed. Other programs do not pay for that."""

from .. import Adapter, Probe
from ._jobs import task_in

ADAPTER = Adapter(
    "uvloop",
    [
        Probe("asyncio.tasks:create_task", handoff=task_in("coro")),
        Probe("asyncio.tasks:ensure_future", handoff=task_in("coro_or_future")),
        Probe("asyncio.taskgroups:TaskGroup.create_task", handoff=task_in("coro")),
    ],
    packages="uvloop",
    own_work=(),
)
