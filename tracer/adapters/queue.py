"""The queues between threads. `SimpleQueue` is compiled, and cannot be probed.

An item that the program swaps straight into the `queue` of a `LifoQueue` or `PriorityQueue` may show the
`put` of the one that it replaced: unlike a deque, a list does not count its changes.
"""

from .. import Adapter
from ._kit.jobs import queue_probes

ADAPTER = Adapter("queue", queue_probes("queue", items="queue"))
