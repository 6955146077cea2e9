"""The part of a function that works on the item which it has taken from a queue, as its bytecode shows."""

from __future__ import annotations

import sys

from .._capture.tables import WeakTable
from .._compat import guarded_ranges
from .._reports import late

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from dis import Instruction
    from types import CodeType, FrameType

_WAITS = ("YIELD_VALUE", "RESUME", "JUMP_BACKWARD_NO_INTERRUPT", "NOT_TAKEN")
# A `with` block is taken to let its errors through.
_NEVER_GO_ON = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "WITH_EXCEPT_START", "JUMP_")
_GETS = ("get", "get_nowait")
_GIVES_BACK = ("put", "put_nowait", "release")
_COLLECTS = ("append", "appendleft", "extend")

OUTSIDE, AT_WORK, BETWEEN_JOBS = range(3)  # as in the cores

_known: WeakTable[dict[int, Take]] = WeakTable()  # by code, and then by offset


class Take:
    """A call that takes an item, or that leads to one which does. Each set holds offsets."""

    def __init__(self, code: CodeType, offset: int) -> None:
        flow = _Flow(code)
        copies = flow.copies_of(offset)  # the condition of a `while` is compiled twice
        ends = [flow.end_of_call(start) for start in copies]
        self.call = {each for start, end in zip(copies, ends, strict=True) for each in range(start, end, 2)}
        self.loop = flow.loop_around(copies)
        self.variable = flow.variable_set_at(ends[0])
        self.is_borrowed = flow.gives_back(self.variable)

        batch_uses = flow.uses_of_batches(self.loop, offset)
        self.fills_a_batch = bool(batch_uses) or flow.is_in_a_comprehension(self.loop, offset)
        # What can run without the item, or with older ones too, is not the item's work.
        starts = [0, *copies, *(batch_uses & self.loop)]
        barriers = {*ends, *flow.other_takes_into(self.variable)}
        without = flow.reachable(starts, barriers, flow.line_at(offset))
        self.work = (self.loop or set(range(0, len(code.co_code), 2))) - without - self.call
        self._size = len(code.co_code)
        self._scopes: dict[bool, bytes] = {}

    def scope(self, is_a_batch: bool) -> bytes:
        """For each instruction of a worker, whether its job runs there. The call may do the work too."""
        if is_a_batch not in self._scopes:
            scope = bytearray([OUTSIDE]) * (self._size // 2)
            for offset in self.loop:
                scope[offset // 2] = BETWEEN_JOBS
            if not is_a_batch:
                for offset in self.work | self.call:
                    scope[offset // 2] = AT_WORK
            self._scopes[is_a_batch] = bytes(scope)
        return self._scopes[is_a_batch]


def take_at(frame: FrameType) -> Take:
    code, offset = frame.f_code, frame.f_lasti
    known = _known.get(code)
    if known is None:
        known = _known[code] = {}
    if offset not in known:
        with late.importing():
            late.load("dis")
            known[offset] = Take(code, offset)
    return known[offset]


class _Flow:
    def __init__(self, code: CodeType) -> None:
        dis = sys.modules["dis"]
        bytecode = dis.Bytecode(code)
        self._jumps = set(dis.hasjrel)
        self._guarded = guarded_ranges(bytecode)
        self._lines = [line or 0 for line, *_ in code.co_positions()]
        self._steps: list[Instruction] = [each for each in bytecode if each.opname != "EXTENDED_ARG"]
        # The index of the step at each offset. A prefix counts as the next step, and a cache as the last.
        self._index: dict[int, int] = {}
        index = -1
        starts = {each.offset: each.opname for each in bytecode}
        for offset in range(0, len(code.co_code), 2):
            is_a_prefix = starts.get(offset) == "EXTENDED_ARG"
            index += offset in starts and not is_a_prefix
            self._index[offset] = index + is_a_prefix

    def copies_of(self, offset: int) -> list[int]:
        step = self._steps[self._index[offset]]
        same = (step.opname, step.positions)
        return [each.offset for each in self._steps if (each.opname, each.positions) == same]

    def end_of_call(self, offset: int) -> int:
        """Where the code goes on with the result."""
        later = self._steps[self._index[offset] + 1 :]
        return next((each.offset for each in later if each.opname not in _WAITS), offset)

    def variable_set_at(self, offset: int) -> object:
        for step in self._steps[self._index[offset] :]:
            if step.opname not in ("END_SEND", "COPY"):
                return _stored_by(step)
        return None

    def other_takes_into(self, variable: object) -> list[int]:
        """As in `except Empty: item = other.get()`."""
        lines = {self.line_at(each.offset) for each in self._steps if _is_a_method(each, _GETS)}
        stores = [each for each in self._steps if variable and _stored_by(each) == variable]
        return [each.offset for each in stores if self.line_at(each.offset) in lines]

    def gives_back(self, variable: object) -> bool:
        """As in `finally: pool.put(connection)`. Such a block is compiled more than once."""
        places = [
            method.positions
            for method, argument in zip(self._steps, self._steps[1:], strict=False)
            if variable and _is_a_method(method, _GIVES_BACK) and variable in _loaded_by(argument)
        ]
        return len(set(places)) < len(places)

    def uses_of_batches(self, loop: set[int], take: int) -> set[int]:
        """Where the function reads a list that this loop adds to, and does not make anew for each item."""
        batches: set[object] = set()
        uses: list[tuple[object, int]] = []
        for step, following in zip(self._steps, self._steps[1:], strict=False):
            names = _loaded_by(step)
            if names and _is_a_method(following, _COLLECTS):
                *names, receiver = names
                since_the_take = [each for each in self._steps if take < each.offset < step.offset]
                if step.offset in loop and receiver not in map(_stored_by, since_the_take):
                    batches.add(receiver)
            if following.opname != "CONTAINS_OP":
                uses += [(name, step.offset) for name in names]
        return {offset for name, offset in uses if name in batches}

    def is_in_a_comprehension(self, loop: set[int], offset: int) -> bool:
        appends = [each for each in self._steps if each.opname == "LIST_APPEND" and each.offset in loop]
        return any(self.line_at(each.offset) == self.line_at(offset) for each in appends)

    def reachable(self, starts: Iterable[int], barriers: set[int], takes_line: int) -> set[int]:
        """A take that fails ends the job as it runs, so where its error leads need not be followed."""
        seen: set[int] = set()
        waiting = list(starts)
        while waiting:
            index = self._index[waiting.pop()]
            if index not in seen and self._steps[index].offset not in barriers:
                seen.add(index)
                waiting += self._successors(index)
                waiting += self._handlers(self._steps[index], takes_line)
        return {offset for offset, index in self._index.items() if index in seen}

    def _successors(self, index: int) -> list[int]:
        step = self._steps[index]
        offsets = []
        if step.opcode in self._jumps and step.opname != "END_ASYNC_FOR":  # whose target is only a label
            offsets.append(step.argval)
        if not step.opname.startswith(_NEVER_GO_ON):
            offsets += [each.offset for each in self._steps[index + 1 : index + 2]]
        return offsets

    def _handlers(self, step: Instruction, takes_line: int) -> list[int]:
        targets = [entry.target for entry in self._guarded if entry.start <= step.offset < entry.end]
        if self.line_at(step.offset) == takes_line:
            return [target for target in targets if self.line_at(target) == takes_line]
        return targets

    def loop_around(self, offsets: list[int]) -> set[int]:
        """The outermost loop around one of these, with its handlers."""
        lines = self._lines
        jumps = [
            range(each.argval, each.offset + 2) for each in self._steps if each.opname == "JUMP_BACKWARD"
        ]
        # Handlers are compiled last, so a jump back from one passes over the code after the loop.
        handlers = min((entry.target for entry in self._guarded), default=len(lines) * 2)
        loops = [loop for loop in jumps if loop.stop <= handlers and any(each in loop for each in offsets)]
        if not loops:
            return set()
        start, stop = min(loop.start for loop in loops), max(loop.stop for loop in loops)
        body = lines[start // 2 : stop // 2]
        first, last = min(filter(None, body)), max(body)
        following = min(
            (line for line in lines[stop // 2 : handlers // 2] if line > last), default=sys.maxsize
        )
        own_handlers = [
            each for each in range(handlers, len(lines) * 2, 2) if first <= lines[each // 2] < following
        ]
        return {*range(start, stop, 2), *own_handlers}

    def line_at(self, offset: int) -> int:
        return self._lines[offset // 2]


def _is_a_method(step: Instruction, names: tuple[str, ...]) -> bool:
    return step.opname == "LOAD_ATTR" and step.argval in names


def _stored_by(step: Instruction) -> object:
    if not step.opname.startswith("STORE_"):
        return None
    return step.argval[0] if type(step.argval) is tuple else step.argval


def _loaded_by(step: Instruction) -> list[object]:
    if step.opname == "STORE_FAST_LOAD_FAST":
        return [step.argval[1]]
    if not step.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR")):
        return []
    return list(step.argval) if type(step.argval) is tuple else [step.argval]
