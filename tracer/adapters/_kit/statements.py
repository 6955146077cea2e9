"""Whether an op fails in the very statement that built it. That can drop a note, but never picks its line."""

from __future__ import annotations

from dis import opname

from ... import Origin, owner_of
from ..._capture.core import core
from ..._capture.positions import position
from ..._render.settings import in_force

_ENDS_OF_A_STATEMENT = ("STORE_", "DELETE_", "POP_TOP", "RETURN_", "RAISE_")


def are_one_statement(earlier: Origin, later: Origin) -> bool:
    """True if one statement made both of these calls into an engine, with no other function between."""
    first, last = _call_into_the_engine(earlier), _call_into_the_engine(later)
    if first is None or last is None or first.code is not last.code:
        return False
    if position(first.code, first.offset)[0] == position(last.code, last.offset)[0]:
        return True
    # Each method in a chain of several lines has only its own line as its position. But the chain is one
    # statement for as long as no value is stored or dropped.
    between = [opname[opcode] for opcode in first.code.co_code[first.offset : last.offset : 2]]
    return bool(between) and not any(name.startswith(_ENDS_OF_A_STATEMENT) for name in between)


def _call_into_the_engine(origin: Origin) -> core.Call | None:
    for entry in reversed(in_force().view.entries(origin)):
        if isinstance(entry, core.Call) and owner_of(entry.code.co_filename) != "engine":
            return entry
    return None
