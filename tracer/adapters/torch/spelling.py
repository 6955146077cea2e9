"""Whether the instruction that is running is a write. `h += x` and `h + x` make the same kind of node.

This never chooses the failing op. It only says when to ask PyTorch whether a saved tensor has changed, and
keeps a later read of that tensor from being shown as the write.
"""

from __future__ import annotations

import dis
from types import CodeType, FrameType
from typing import NamedTuple

from ... import WeakTable

_STORES_A_NAME = ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")
_LOADS_A_NAME = ("LOAD_ATTR", "LOAD_GLOBAL", "LOAD_NAME")


class Write(NamedTuple):
    is_assignment: bool = False  # h[i] = x
    is_operator: bool = False  # h += x, which writes nothing if h is a number
    variable: str | None = None  # that h, if it is a plain name


_writes: WeakTable[dict[int, Write]] = WeakTable()  # by code, and then by offset


def write_at(frame: FrameType | None) -> Write | None:
    if frame is None:
        return None
    writes = _writes.get(frame.f_code)
    if writes is None:
        writes = _writes[frame.f_code] = _writes_in(frame.f_code)
    return writes.get(frame.f_lasti)


def _writes_in(code: CodeType) -> dict[int, Write]:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    writes = {}
    names: dict[object, str] = {}  # of the last expression that began at each line and column
    for step, following in zip(steps, steps[1:], strict=False):  # noqa: RUF007
        start = step.positions and (step.positions.lineno, step.positions.col_offset)
        if step.opname in ("STORE_SUBSCR", "STORE_SLICE"):
            writes[step.offset] = Write(is_assignment=True)
        elif step.opname == "BINARY_OP" and step.argrepr.endswith("="):
            writes[step.offset] = Write(is_operator=True, variable=_stored_by(following))
        elif step.opname in _LOADS_A_NAME:
            names[start] = step.argval
        elif step.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            name = names.pop(start, "")
            if name.endswith("_") and not name.endswith("__"):
                writes[step.offset] = Write()
    return writes


def _stored_by(step: dis.Instruction) -> str | None:
    if not step.opname.startswith(_STORES_A_NAME):
        return None
    return str(step.argval[0] if isinstance(step.argval, tuple) else step.argval)  # two steps may be fused
