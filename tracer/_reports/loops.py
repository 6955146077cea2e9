"""Tells a pool's worker from a thread that does one job. No pool says what it is, but each has a loop."""

from __future__ import annotations

import os
from types import CodeType

from .._capture.tables import WeakTable
from .._compat import guarded_ranges
from . import late

# An event loop is no such pool: it says whose task or callback it runs.
_EVENT_LOOP = os.path.join(os.path.dirname(os.__file__), "asyncio", "")
_WAITS = frozenset({"accept", "get", "iter", "next", "pop", "popleft", "recv", "select", "wait"})

_known: WeakTable[list[range]] = WeakTable()


def waits_for_work(code: CodeType, offset: int) -> bool:
    """Is this instruction in a `while` loop, or in a `for` loop of a function that may wait?"""
    if code.co_filename.startswith(_EVENT_LOOP):
        return False
    loops = _known.get(code)
    if loops is None:
        if not late.may_import():
            return True  # which only leaves callers out
        with late.importing():
            late.load("dis")
            loops = _known[code] = _loops(code)
    return any(offset in loop for loop in loops)


def _loops(code: CodeType) -> list[range]:
    import dis

    bytecode = dis.Bytecode(code)
    instructions = list(bytecode)
    guarded = guarded_ranges(bytecode)
    # Exception handlers are compiled last, and their way back is no loop.
    first_handler = min((entry.target for entry in guarded), default=len(code.co_code))
    first_try = min((entry.start for entry in guarded), default=0)

    loops: list[range] = []
    harmless_heads: set[int] = set()
    for head in instructions:
        if head.opname != "FOR_ITER":
            continue
        if _WAITS.intersection(code.co_names):
            loops.append(range(head.offset, head.argval))
        else:
            harmless_heads |= {head.offset, head.offset - 2}  # 2 for an EXTENDED_ARG

    retries = []
    for jump in instructions:
        if not jump.opname.startswith("JUMP_BACKWARD") or jump.argval in harmless_heads:
            continue
        if jump.offset < first_handler and jump.opname == "JUMP_BACKWARD":
            loops.append(range(jump.argval, jump.offset))
        elif jump.offset >= first_handler and jump.argval <= first_try:
            retries.append(range(jump.argval, jump.offset))  # from a handler to before every `try`
    if loops:
        loops.append(range(first_handler, len(code.co_code)))  # any handler may be inside one
    return loops + retries
