"""Which step of a bag failed. Fused steps are iterators in one task, and most of them leave no frame."""

from __future__ import annotations

from .ops import Op
from .shipped import PYTHON_FUNCTION, TaskFacts

# Steps are known by the functions in their tasks.
_MAP, _FLATTEN = "map_chunk", "concat"
_FILTERS = {"filter", "remove"}
_ITEM_BY_ITEM = {*_FILTERS, _MAP, "starmap_chunk"}  # their function sees one item, and reads no other step
# These call no function of the program, and look no key up.
_PLAIN = {
    *("reify", "list", "range", "zip", "random_sample", "safe_take", "bool", "dictitems"),
    *("empty_safe_apply", "empty_safe_aggregate", "count", "sum", "min", "max", "any", "all"),
    *("frequencies", "merge_frequencies", "var_chunk", "var_aggregate"),
    *("Bag.mean.<locals>.mean_chunk", "Bag.mean.<locals>.mean_aggregate"),
}
_SOURCES = ("from_sequence-", "range-")  # by name; reading them cannot fail
_ONLY_PASS_ON = (*_SOURCES, "zip-", "concat-", "random-sample-", "repartition-")


def narrowed(ops: list[Op], readers: list[Op], facts: TaskFacts, error: BaseException) -> list[Op]:
    """Those of a task's ops that the facts do not rule out, likeliest first.

    One of `readers` drained the rest.
    """
    maps = facts["maps"]
    if maps is None or not any(op.functions for op in ops):
        return ops
    if facts["is_mapping"]:
        mapping = [op for op in ops if maps[-1] in op.functions]
        placed = _behind(maps[:-1], ops, readers)
        if mapping:
            return [op for op in mapping if op in placed and _MAP in op.functions] or mapping
    elif not any("check_all_iterators" in function for function in facts["functions"]):
        ops = _outside_maps(ops, readers, maps, facts, error) or ops
    return sorted(ops, key=lambda op: _likelihood(op, facts), reverse=True)


def _behind(maps: list[str], ops: list[Op], readers: list[Op]) -> set[Op]:
    """The steps that a reader reaches through exactly these maps. Each map on the way has a frame."""
    allowed = set(ops)
    pending = [(reader, 0) for reader in readers]
    seen = set(pending)
    for op, passed in pending:
        if _MAP in op.functions:
            if passed == len(maps) or maps[passed] not in op.functions:
                continue
            passed += 1
        fresh = {(before, passed) for before in op.upstream if before in allowed} - seen
        seen |= fresh
        pending += fresh
    return {op for op, passed in seen if passed == len(maps)}


def _outside_maps(
    ops: list[Op], readers: list[Op], maps: list[str], facts: TaskFacts, error: BaseException
) -> list[Op]:
    """No map was calling its function. But one may have made an iterator, which another step then read."""
    placed = _behind(maps, ops, readers)
    if not placed:
        return []  # the task has steps that are not known here
    reads_items = not isinstance(error, TypeError) and any(_FLATTEN in op.functions for op in placed)
    left = []
    for op in ops:
        is_idle = (_MAP in op.functions and not reads_items) or op.name.startswith(_SOURCES)
        is_in_reach = op in placed and (op in readers or not is_idle)
        if is_in_reach or any(function in op.functions for function in _of_the_program(facts)):
            left.append(op)
    return _by_function(left, facts) or _by_missing_key(left, facts) or left


def _by_function(ops: list[Op], facts: TaskFacts) -> list[Op]:
    """The step whose function was running and not waiting for an item, and any other that may call it."""
    for function in _of_the_program(facts):
        owners = [op for op in ops if function in op.functions and op.functions & _ITEM_BY_ITEM]
        if owners:
            return [op for op in ops if op in owners or not _would_show_its_calls(op)]
    return []


def _would_show_its_calls(op: Op) -> bool:
    unusual = op.functions - _PLAIN - _ITEM_BY_ITEM - {"pluck", _FLATTEN}
    if op.functions & _ITEM_BY_ITEM:
        return all(function.startswith(PYTHON_FUNCTION) for function in unusual)
    return bool(op.functions) and not unusual


def _by_missing_key(ops: list[Op], facts: TaskFacts) -> list[Op]:
    missing = facts["missing"]
    if missing is None or _of_the_program(facts) or not any(op.plucks == missing for op in ops):
        return []
    return [op for op in ops if op.plucks == missing or _may_look_keys_up(op)]


def _may_look_keys_up(op: Op) -> bool:
    """True if the step could raise a KeyError without leaving a frame."""
    if op.plucks is not None:
        return False  # only its own
    if op.functions & _FILTERS:
        return not _would_show_its_calls(op)
    return not op.functions or not op.functions <= _PLAIN


def _of_the_program(facts: TaskFacts) -> list[str]:
    return [function for function in facts["functions"] if function.startswith(PYTHON_FUNCTION)]


def _likelihood(op: Op, facts: TaskFacts) -> int:
    """Orders the candidates, highest first. It rules none out."""
    if op.plucks is not None and op.plucks == facts["missing"]:
        return len(facts["functions"]) + 1
    shown = [(depth, name) for depth, name in enumerate(facts["functions"], 1) if name not in _PLAIN]
    depths = [depth for depth, function in shown if function in op.functions]
    if depths:
        return max(depths)
    if _MAP in op.functions or op.name.startswith(_ONLY_PASS_ON):
        return -3  # a failing map would have left its frame
    if any(function.startswith(PYTHON_FUNCTION) for function in op.functions):
        return -2  # the traceback would show its function
    if _would_show_its_calls(op):
        return -1
    return 0  # it calls a function that leaves no frame
