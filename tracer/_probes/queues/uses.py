"""Which statements of a function are about one item and no other, by the names that carry it.

A name is fresh where every way from the take has set it. Elsewhere it may hold an earlier item.
"""

from __future__ import annotations

from collections.abc import Iterable
from dis import Instruction
from types import CodeType

from ..._capture.tables import WeakTable
from .flow import Flow, is_a_method, is_inside, loaded_by, stored_by

_LISTS = ("append", "appendleft", "extend")
_GATHERS = (*_LISTS, "add", "insert", "push", "setdefault", "update", "write", "writerow")
_ENDS_A_STATEMENT = (
    *("STORE_", "DELETE_", "POP_", "JUMP_", "RETURN_", "RAISE_"),
    *("RERAISE", "END_FOR", "NOP", "NOT_TAKEN", "RESUME", "PUSH_EXC_INFO"),
)
_SELVES = ("self", "cls")

_of_callees: WeakTable[Uses] = WeakTable()  # by code


class Uses:
    """Of the item that the instructions at `starts` give, or that the function gets in its `arguments`.

    Each set of numbers holds offsets.
    """

    def __init__(self, flow: Flow, starts: list[int], arguments: Iterable[str] = ()) -> None:
        names = _Names(flow, starts, {*arguments} - {*_SELVES})
        self.containers = {name.lstrip(".") for name in names.containers}  # older than the item in them
        self.list_reads = names.list_reads  # of those that are lists
        self.hands_out_others = False  # the function returns or yields something else too
        own: set[int] = set()
        apart: set[int] = set()
        follows_another_test = has_begun = False
        for statement in names.statements:
            indices = [flow.index[step.offset] for step in statement.steps]
            has_others = statement in names.with_others
            is_own = statement in names.with_the_item and not has_others
            if is_own or (statement.has("RAISE_VARARGS") and not has_others and not follows_another_test):
                own.update(indices)
            elif statement.reads:
                self.hands_out_others |= any(map(flow.hands_out, statement.steps))
                apart.update(indices if has_others or has_begun else ())
            if statement.reads:
                follows_another_test = not is_own and statement.has("POP_JUMP")
            has_begun |= is_own and bool(statement.reads)
        self.own = {offset for offset, index in flow.index.items() if index in own}  # about the item alone
        self.apart = {offset for offset, index in flow.index.items() if index in apart}  # it has moved on


def has_moved_on(code: CodeType, offset: int) -> bool:
    """Has this function passed its arguments on or kept them, and is it at work on something else here?"""
    uses = _of_callees.get(code)
    if uses is None:
        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        uses = _of_callees[code] = Uses(Flow(code), [0], arguments)
    return offset in uses.apart


class _Statement:
    def __init__(self) -> None:
        self.steps: list[Instruction] = []
        self.reads: list[tuple[str, Instruction]] = []
        self.sets: dict[str, list[int]] = {}  # the offsets, by name
        self.fills: set[str] = set()  # the fresh containers that it adds to

    def has(self, opname: str) -> bool:
        return any(step.opname.startswith(opname) for step in self.steps)

    def additions(self) -> list[tuple[Instruction, list[tuple[str, Instruction]]]]:
        """Each instruction that adds to a container, with the reads that spell the container and the key."""
        adds = [each for each in self.steps if each.opname == "STORE_SUBSCR" or is_a_method(each, _GATHERS)]
        return [(add, [(name, step) for name, step in self.reads if is_inside(step, add)]) for add in adds]


class _Names:
    """Follows the item, and the earlier ones, from name to name."""

    def __init__(self, flow: Flow, starts: list[int], arguments: set[str]) -> None:
        self._flow = flow
        self._takes_line = flow.line_at(starts[0])  # where an error leaves the function without an item
        self._stale: dict[str, set[int]] = {}
        self.statements = _statements_in(flow)
        takers = [each for each in self.statements if any(step.offset in starts for step in each.steps)]
        self._starts = [statement.steps[0].offset for statement in takers]
        # What a `case` matches has no name.
        self.with_the_item = {*takers, *(each for each in self.statements if each.has("MATCH_"))}
        for statement in self.statements:
            for _, reads in statement.additions():
                statement.fills.update(name for name, step in reads[:1] if not self._is_stale(name, step))
        carriers = self._spread(self.with_the_item, arguments)

        self.containers: set[str] = set()
        self._lists: set[str] = set()
        for statement in self.with_the_item:
            for add, reads in statement.additions():
                names = {name for name, step in reads if self._is_stale(name, step)}
                if len(reads) > 1:
                    names -= arguments  # in `table[key].append(row)`, the key is no container
                self.containers |= names
                self._lists |= names if is_a_method(add, _LISTS) else set()

        self.with_others: set[_Statement] = set()
        self.list_reads: set[int] = set()
        totals = self._find_earlier_items(self.containers | (carriers - arguments))
        self._spread(self.with_others, totals, totals)

    def _find_earlier_items(self, holders: set[str]) -> set[str]:
        """Adding to a container or a total is still the item's own work. Gives the names of the totals."""
        totals = set()
        for statement in self.statements:
            added_to = {name for _, reads in statement.additions() for name, _ in reads}
            for name, step in statement.reads:
                if name not in holders or not self._is_stale(name, step):
                    continue
                if name in statement.sets:
                    totals.add(name)
                elif name not in added_to:
                    self.with_others.add(statement)
                    if name in self._lists and not statement.has("CONTAINS_OP"):
                        self.list_reads.add(step.offset)
        return totals

    def _spread(self, marked: set[_Statement], names: set[str], totals: Iterable[str] = ()) -> set[str]:
        """Marks each statement that reads one of the names, or one that a marked statement sets."""
        names, count = set(names), -1
        while count != len(names):
            count = len(names)
            for statement in self.statements:
                reads = {name for name, _ in statement.reads} - (statement.sets.keys() & totals)
                if not names.isdisjoint(reads):
                    marked.add(statement)
                if statement in marked:
                    names.update(statement.sets, statement.fills)
        return names

    def _is_stale(self, name: str, step: Instruction) -> bool:
        if name not in self._stale:
            stores = {offset for statement in self.statements for offset in statement.sets.get(name, ())}
            self._stale[name] = self._flow.reachable(self._starts, stores, self._takes_line)
        return step.offset in self._stale[name]


def _statements_in(flow: Flow) -> list[_Statement]:
    """A line with those that continue it, up to a test. Of attributes, only `.name` of self is a name."""
    statements = [_Statement()]
    steps = flow.steps
    for before, step, after in zip([steps[0], *steps], steps, [*steps[1:], steps[-1]], strict=False):
        is_a_new_line = flow.line_at(step.offset) != flow.line_at(before.offset)
        follows_a_test = before.opname.startswith("POP_JUMP") and not statements[-1].has("MATCH_")
        if follows_a_test or (is_a_new_line and before.opname.startswith(_ENDS_A_STATEMENT)):
            statements.append(_Statement())
        statement = statements[-1]
        statement.steps.append(step)
        dot = "." if step.opname.endswith("_ATTR") else ""
        if dot and not any(name in _SELVES for name in loaded_by(before)[-1:]) and before.opname != "COPY":
            continue
        # An instruction that does two things has the position of the first.
        places = [after] if stored_by(step) else [step, after]
        reads = zip(loaded_by(step), places, strict=False)
        statement.reads += [(dot + name, place) for name, place in reads if name not in _SELVES]
        for name in stored_by(step):
            statement.sets.setdefault(dot + name, []).append(step.offset)
    return statements
