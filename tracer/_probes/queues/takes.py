"""The part of a function that works on the item which it has taken from a queue, as its bytecode shows."""

from __future__ import annotations

from dis import Instruction
from types import CodeType, FrameType

from ..._capture.tables import WeakTable
from .flow import Flow, is_a_method, is_inside, loaded_by, stored_by
from .uses import Uses

_WAITS = ("YIELD_VALUE", "RESUME", "JUMP_BACKWARD_NO_INTERRUPT", "NOT_TAKEN")
_GETS = ("get", "get_nowait")
_PUTS = ("put", "put_nowait")
_GROUPS_ITEMS = frozenset(("batched", "chunked", "groupby", "pairwise", "tee", "windowed"))

OUTSIDE, AT_WORK, BETWEEN_JOBS = range(3)  # as in the cores

_known: WeakTable[dict[int, Take]] = WeakTable()  # by code, and then by offset


class Take:
    """A call that takes an item, or that leads to one which does. Each set holds offsets."""

    def __init__(self, code: CodeType, offset: int) -> None:
        flow = Flow(code)
        step, copies = flow.step_at(offset), flow.copies_of(offset)
        ends = [_end_of_call(flow, start) for start in copies]
        self.call = {each for start, end in zip(copies, ends, strict=True) for each in range(start, end, 2)}
        self.loop = flow.loop_around(copies)
        receiver = _receiver_of_result(flow, copies[0])
        self.variable = next(iter(stored_by(receiver)), None)
        self.is_returned = receiver.opname == "RETURN_VALUE"
        self.is_dropped = receiver.opname == "POP_TOP"
        self.is_borrowed = _is_given_back(flow, self.variable, copies)

        names = {name for each in flow.steps if is_inside(each, step) for name in loaded_by(each)}
        is_a_call = step.opname.startswith("CALL")
        self.exhausts_a_generator = is_a_call and "next" not in names  # if it calls one, as `sorted` does
        # Compiled code may take any number of items from `iter(queue.get, None)`.
        is_indirect = "iter" in names or ("iter" in code.co_names and names.isdisjoint(_GETS))
        self.takes_many = self.exhausts_a_generator and is_indirect
        self.is_grouped = step.opname == "FOR_ITER" and not _GROUPS_ITEMS.isdisjoint(code.co_names)

        self.uses = Uses(flow, copies)
        keeps_a_list = bool(self.uses.list_reads) and (bool(self.loop) or self.uses.hands_out_others)
        self.fills_a_batch = keeps_a_list or _is_in_a_comprehension(flow, self.loop, offset)

        # A take that fails ends the job as it runs, so where its error leads need not be followed.
        barriers = {*(copies if is_a_call else ends), *_other_takes_into(flow, self.variable, offset)}
        without_the_item = flow.reachable([0, *copies], barriers, flow.line_at(offset))
        after_a_list = flow.reachable(self.uses.list_reads & self.loop, barriers, flow.line_at(offset))
        everywhere = self.loop or set(range(0, len(code.co_code), 2))
        self.work = everywhere - without_the_item - (after_a_list - self.uses.own) - self.call
        self.may_be_skipped = any(flow.hands_out(flow.step_at(each)) for each in without_the_item)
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
        known[offset] = Take(code, offset)
    return known[offset]


def _end_of_call(flow: Flow, offset: int) -> int:
    """Where the code goes on with the result."""
    later = flow.steps[flow.index[offset] + 1 :]
    return next((each.offset for each in later if each.opname not in _WAITS), offset)


def _receiver_of_result(flow: Flow, offset: int) -> Instruction:
    later = flow.steps[flow.index[offset] + 1 :]
    passing = (*_WAITS, "END_SEND", "COPY")
    receivers = (each for each in later if each.opname not in passing or flow.hands_out(each))
    return next(receivers, flow.step_at(offset))


def _other_takes_into(flow: Flow, variable: str | None, take: int) -> list[int]:
    """As in `except Empty: item = other.get()`."""
    gets = [each for each in flow.steps if is_a_method(each, _GETS)]
    lines = {flow.line_at(each.offset) for each in gets if not is_inside(each, flow.step_at(take))}
    stores = [each for each in flow.steps if variable in stored_by(each)]
    return [each.offset for each in stores if flow.line_at(each.offset) in lines]


def _is_given_back(flow: Flow, variable: str | None, takes: list[int]) -> bool:
    """By a `finally` block, which is compiled twice, or to its own queue on every way to the next take."""
    steps, take = flow.steps, flow.step_at(takes[0])
    queues, returns, releases = [], [], []
    for owner, method in zip(steps, steps[1:], strict=False):  # noqa: RUF007
        if is_a_method(method, _GETS) and is_inside(method, take):
            queues.append(loaded_by(owner)[-1:])
    for owner, method, argument, call in zip(steps, steps[1:], steps[2:], steps[3:], strict=False):
        if loaded_by(argument) != [variable] or call.opname != "CALL":
            continue
        if is_a_method(method, _PUTS) and loaded_by(owner)[-1:] in queues:
            returns.append(method)
        elif is_a_method(method, ("release",) if queues else ("release", *_PUTS)):
            releases.append(method)
    if len({method.positions for method in returns + releases}) < len(returns + releases):
        return True
    barriers = {method.offset for method in returns}
    return bool(returns) and flow.reachable([_end_of_call(flow, takes[0])], barriers).isdisjoint(takes)


def _is_in_a_comprehension(flow: Flow, loop: set[int], offset: int) -> bool:
    adds = [each for each in flow.steps if each.opname in ("LIST_APPEND", "SET_ADD", "MAP_ADD")]
    return any(each.offset in loop and flow.line_at(each.offset) == flow.line_at(offset) for each in adds)
