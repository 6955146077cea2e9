"""Tells a pool's worker from a thread that does one job. No pool says what it is, but each has a loop."""

from __future__ import annotations

import dis
import os
from functools import lru_cache
from types import CodeType

# An event loop is no such pool: it says whose task or callback it runs.
_EVENT_LOOP = os.path.join(os.path.dirname(os.__file__), "asyncio", "")
_WAITS = frozenset({"accept", "get", "iter", "next", "pop", "popleft", "recv", "select", "wait"})


def waits_for_work(code: CodeType, offset: int) -> bool:
    """Is this instruction in a `while` loop, or in a `for` loop of a function that may wait?"""
    return not code.co_filename.startswith(_EVENT_LOOP) and any(offset in loop for loop in _loops(code))


@lru_cache(maxsize=256)
def _loops(code: CodeType) -> list[range]:
    bytecode = dis.Bytecode(code)
    instructions = list(bytecode)
    for_loops = {i.offset: range(i.offset, i.argval) for i in instructions if i.opname == "FOR_ITER"}
    if _WAITS.intersection(code.co_names):
        loops, heads = list(for_loops.values()), set()
    else:
        loops, heads = [], {offset - back for offset in for_loops for back in (0, 2)}  # 2 for an EXTENDED_ARG
    # Exception handlers are compiled last, and their way back is no loop.
    handlers = min((entry.target for entry in vars(bytecode)["exception_entries"]), default=len(code.co_code))
    jumps = (i for i in instructions if i.opname == "JUMP_BACKWARD" and i.argval not in heads)
    loops += [range(jump.argval, jump.offset) for jump in jumps if jump.offset < handlers]
    # A jump from a handler to before every `try` does close a loop. And any handler may be inside one.
    back = (i for i in instructions if i.offset >= handlers and i.opname.startswith("JUMP_BACKWARD"))
    guarded = min((entry.start for entry in vars(bytecode)["exception_entries"]), default=0)
    retries = [
        range(jump.argval, jump.offset)
        for jump in back
        if jump.argval <= guarded and jump.argval not in heads
    ]
    return loops + retries + ([range(handlers, len(code.co_code))] if loops else [])
