"""The jobs of a queue's workers.

`workers` finds the frame that works on an item, and `takes` the part of its code that does. If that part
fails, `uses` says whether the failing statement was about the item. Both read bytecode through `flow`.
"""
