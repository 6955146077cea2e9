"""The queues between threads. `SimpleQueue` is compiled, and cannot be probed."""

from .. import Adapter
from ._kit.jobs import queue_probes

ADAPTER = Adapter("queue", queue_probes("queue", items="queue"))
