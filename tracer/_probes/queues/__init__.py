"""Queues: which line put the item that a worker has taken.

The core keeps a ledger from `put` to `get` for each queue, and the adapters' kit one for each channel.
`workers` finds the frame that an item goes to, and reports an error that leaves it.
"""
