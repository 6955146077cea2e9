"""AnyIO's task groups and portals. AnyIO stays a library: its frames fold, and are not hidden."""

from __future__ import annotations

from types import FrameType

from .. import Adapter, Place, Probe, Resumes, origin_of, owner_of
from ._kit.channels import Channels
from ._kit.jobs import blame, name_of_failed, task_in

_PORTAL_CALL = "BlockingPortal._call_func"


def _future_failed(frame: FrameType, _: None) -> None:
    """A portal catches the error of a call, and sets it on the future that it made for that call."""
    setter = frame.f_back
    if setter is None or setter.f_code.co_qualname != _PORTAL_CALL:
        return
    future, error = frame.f_locals["self"], frame.f_locals["exception"]
    origin = origin_of(future)
    if origin is None:
        return
    # A library may use a portal for itself, as Starlette's test client does for each request.
    callers = [file for file, _ in origin.calls() if file != setter.f_code.co_filename]
    if callers and owner_of(callers[0]) == "program":
        blame(error, future, f"the portal call {name_of_failed(setter.f_locals['func'], error)}")


_STREAMS = Channels(
    item="item", buffer="buffer", senders="waiting_senders", waiter=("send_event", "receiver")
)

ADAPTER = Adapter(
    "anyio",
    [
        Probe(f"anyio.from_thread:{_PORTAL_CALL}", handoff=Resumes("future", "in a portal call made here")),
        Probe(
            "concurrent.futures._base:Future.set_exception", on_start=_future_failed, reads="self, exception"
        ),
        # The program's coroutine, before AnyIO wraps it. On Trio, that adapter sees each child.
        Probe("anyio._backends._asyncio:TaskGroup._spawn", handoff=task_in("coro"), optional=True),
        *_STREAMS.probes(
            "anyio.streams.memory:MemoryObjectSendStream", "anyio.streams.memory:MemoryObjectReceiveStream"
        ),
        *(
            Place("The stream was made here:").opened_at(
                f"anyio.streams.memory:MemoryObject{end}Stream.__post_init__", optional=True
            )
            for end in ("Send", "Receive")
        ),
    ],
    stop=_STREAMS.forget,
)
