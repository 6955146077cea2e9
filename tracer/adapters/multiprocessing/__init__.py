"""The pools, processes and queues of `multiprocessing`."""

from ... import Adapter
from . import pools, processes, queues


def _stop() -> None:
    processes.note_stop()
    queues.forget_puts()


ADAPTER = Adapter(
    "multiprocessing",
    [*pools.PROBES, *processes.PROBES, *queues.PROBES],
    start=processes.note_start,
    stop=_stop,
    relies_on=[*pools.RELIES_ON, *processes.RELIES_ON, *queues.RELIES_ON],
)
