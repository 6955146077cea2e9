"""Who awaits whom among unfinished tasks, as a tree, and the cycles that can never finish."""

from __future__ import annotations

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

_MOST_SIBLINGS = 10
_MOST_INDENTS = 20


class Waiter(NamedTuple):
    label: str
    op: object
    awaited: list[Any]


def describe_awaits(waiters: list[Waiter]) -> str:
    """Empty if none awaits another."""
    labels = {id(each.op): " ".join(each.label.split()) for each in waiters}
    awaits = {
        id(each.op): sorted({id(op) for op in each.awaited if id(op) in labels}, key=labels.__getitem__)
        for each in waiters
    }
    lines = _tree(awaits, labels)
    if not lines:
        return ""
    for cycle in _cycles(awaits):
        lines += ["These await each other in a cycle:", "  " + " -> ".join(labels[task] for task in cycle)]
    return "\n".join(["Who awaits whom:", *lines, ""])


def _tree(awaits: dict[int, list[int]], labels: dict[int, str]) -> list[str]:
    """It starts at the tasks that nobody awaits. Any that are left then hang on a cycle."""
    awaited = {task for tasks in awaits.values() for task in tasks}
    lines: list[str] = []
    seen: set[int] = set()
    for root in sorted((task for task in awaits if awaits[task]), key=lambda task: task in awaited):
        stack: list[tuple[int | str, int]] = [] if root in seen else [(root, 0)]
        while stack:
            task, depth = stack.pop()
            margin = "  " * min(depth + 1, _MOST_INDENTS) + "awaits " * (depth > 0)
            if isinstance(task, str):
                lines.append(margin + task)
            elif task in seen:
                lines.append(f"{margin}{labels[task]}, as above")
            else:
                seen.add(task)
                lines.append(margin + labels[task])
                stack += [(child, depth + 1) for child in reversed(_shortened(awaits[task], awaits))]
    return lines


def _shortened(children: list[int], awaits: dict[int, list[int]]) -> list[int | str]:
    """A gather may have thousands. Only those that await nothing are left out."""
    kept = [task for index, task in enumerate(children) if index < _MOST_SIBLINGS or awaits[task]]
    left_out = len(children) - len(kept)
    return [*kept, f"{left_out} more"] if left_out else [*kept]


def _cycles(awaits: dict[int, list[int]]) -> list[list[int]]:
    """Each ends with the task that it starts with."""
    cycles: list[list[int]] = []
    left: dict[int, Iterable[int]] = dict(awaits)
    while True:
        try:
            TopologicalSorter(left).prepare()
        except CycleError as error:
            cycles.append(error.args[1][::-1])  # the sorter lists each task before the one that awaits it
            left.update(dict.fromkeys(cycles[-1], ()))
        else:
            return cycles
