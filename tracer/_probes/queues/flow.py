"""The paths through a function's bytecode, and the names that its instructions read and set."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterable
from dis import Instruction
from types import CodeType

from ..._compat import guarded_ranges

# A `with` block is taken to let its errors through.
_NEVER_GO_ON = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "WITH_EXCEPT_START", "JUMP_")
_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLOSURE", "LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR")


class Flow:
    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self._jumps = set(dis.hasjrel)
        self._guarded = guarded_ranges(bytecode)
        self._lines = [line or 0 for line, *_ in code.co_positions()]
        self.steps: list[Instruction] = [each for each in bytecode if each.opname != "EXTENDED_ARG"]
        # The index of the step at each offset. A prefix counts as the next step, and a cache as the last.
        self.index: dict[int, int] = {}
        index = -1
        starts = {each.offset: each.opname for each in bytecode}
        for offset in range(0, len(code.co_code), 2):
            is_a_prefix = starts.get(offset) == "EXTENDED_ARG"
            index += offset in starts and not is_a_prefix
            self.index[offset] = index + is_a_prefix

    def step_at(self, offset: int) -> Instruction:
        return self.steps[self.index[offset]]

    def line_at(self, offset: int) -> int:
        return self._lines[offset // 2]

    def copies_of(self, offset: int) -> list[int]:
        """The condition of a `while` and a `finally` block are compiled more than once."""
        step = self.step_at(offset)
        same = (step.opname, step.positions)
        return [each.offset for each in self.steps if (each.opname, each.positions) == same]

    def hands_out(self, step: Instruction) -> bool:
        """Is it a `return` or a `yield`? An `await` has the same instruction as the latter."""
        if step.opname == "YIELD_VALUE":
            return self.step_at(step.offset - 2).opname != "SEND"
        return step.opname in ("RETURN_VALUE", "RETURN_CONST")

    def reachable(self, starts: Iterable[int], barriers: set[int], safe_line: int = 0) -> set[int]:
        """An error in the `safe_line` is followed only within that line."""
        seen: set[int] = set()
        waiting = list(starts)
        while waiting:
            index = self.index[waiting.pop()]
            if index not in seen and self.steps[index].offset not in barriers:
                seen.add(index)
                waiting += self._successors(index)
                waiting += self._handlers(self.steps[index], safe_line)
        return {offset for offset, index in self.index.items() if index in seen}

    def _successors(self, index: int) -> list[int]:
        step = self.steps[index]
        offsets = []
        if step.opcode in self._jumps and step.opname != "END_ASYNC_FOR":  # whose target is only a label
            offsets.append(step.argval)
        if not step.opname.startswith(_NEVER_GO_ON):
            offsets += [each.offset for each in self.steps[index + 1 : index + 2]]
        return offsets

    def _handlers(self, step: Instruction, safe_line: int) -> list[int]:
        targets = [entry.target for entry in self._guarded if entry.start <= step.offset < entry.end]
        if self.line_at(step.offset) == safe_line:
            return [target for target in targets if self.line_at(target) == safe_line]
        return targets

    def loop_around(self, offsets: list[int]) -> set[int]:
        """The outermost loop around one of these, with its handlers."""
        lines = self._lines
        jumps = [range(each.argval, each.offset + 2) for each in self.steps if each.opname == "JUMP_BACKWARD"]
        # Handlers are compiled last, so a jump back from one passes over the code after the loop.
        handlers = min((entry.target for entry in self._guarded), default=len(lines) * 2)
        loops = [loop for loop in jumps if loop.stop <= handlers and any(each in loop for each in offsets)]
        if not loops:
            return set()
        start, stop = min(loop.start for loop in loops), max(loop.stop for loop in loops)
        stop = self._end_of_tail(start, stop, [loop for loop in jumps if loop.stop <= handlers])
        body = lines[start // 2 : stop // 2]
        first, last = min(filter(None, body)), max(body)
        following = min(
            (line for line in lines[stop // 2 : handlers // 2] if line > last), default=sys.maxsize
        )
        own_handlers = [
            each for each in range(handlers, len(lines) * 2, 2) if first <= lines[each // 2] < following
        ]
        return {*range(start, stop, 2), *own_handlers}

    def _end_of_tail(self, start: int, stop: int, jumps: list[range]) -> int:
        """The last blocks of a body may be compiled after its jump back: an inner loop, or a `raise`."""
        columns = [
            each.positions.col_offset or 0
            for each in self.steps
            if each.positions
            and start <= each.offset < stop
            and self.line_at(each.offset) > self.line_at(start)
        ]
        while True:
            stop = max(loop.stop for loop in [range(start, stop), *jumps] if start <= loop.start < stop)
            later = (each for each in self.steps if each.offset >= stop)
            last = next((each for each in later if each.opname.startswith(("POP_JUMP", *_NEVER_GO_ON))), None)
            if (
                last is None
                or last.opname != "RAISE_VARARGS"
                or _span(last)[0][1] <= min(columns, default=999)
            ):
                return stop
            stop = last.offset + 2


def is_a_method(step: Instruction, names: Iterable[str]) -> bool:
    return step.opname == "LOAD_ATTR" and step.argval in names


def is_inside(step: Instruction, outer: Instruction) -> bool:
    """In the source. Without columns, it is enough that the lines are."""
    (start, end), (outer_start, outer_end) = _span(step), _span(outer)
    return outer_start <= start and end <= outer_end


def _span(step: Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = step.positions or (0, 0, 0, 0)
    return (line or 0, column or 0), (end_line or 0, end_column or 0)


def stored_by(step: Instruction) -> list[str]:
    if step.opname == "STORE_FAST_LOAD_FAST":
        return [step.argval[0]]
    return _names_in(step) if step.opname.startswith("STORE_") else []


def loaded_by(step: Instruction) -> list[str]:
    if step.opname == "STORE_FAST_LOAD_FAST":
        return [step.argval[1]]
    is_a_load = step.opname.startswith(_LOADS) and step.opname != "LOAD_FAST_AND_CLEAR"
    return _names_in(step) if is_a_load else []


def _names_in(step: Instruction) -> list[str]:
    if type(step.argval) is tuple:
        return list(step.argval)
    return [step.argval] if type(step.argval) is str else []
