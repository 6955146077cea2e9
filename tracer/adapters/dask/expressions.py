"""DataFrames. The optimiser replaces every expression, so each new one inherits from those it came from.

Equal expressions are one object, even when several lines built them. The collections, which are not
shared, tell which of those lines the computed result came from.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

import tracer

from ... import Origin, WeakTable
from .ops import Index, Lineage, Op, dask_callers, is_instance

_MOST_ORIGINS = 32

# The optimiser's own functions, and the variable that holds the expression which each is copying.
_COPIES = {
    "simplify_once": "expr",
    "rewrite": "expr",
    "lower_once": "out",
    "_substitute": "self",
    "substitute_parameters": "self",
}
_RULES = ("_simplify_up", "_simplify_down", "_tune_up", "_tune_down")
_EXPANSIONS = ("_lower", "_layer", "_task", "_divisions", "_meta", "finalize_compute")


_origins: WeakTable[dict[int, Origin | None]] = WeakTable()  # by id: origins are interned
_lineages: WeakTable[Lineage] = WeakTable()


def expression_built(frame: FrameType, expression: Any) -> None:
    sources = _sources(frame, expression)
    known = _origins.get(expression) or {}
    if sources is None:
        origin = tracer.capture()
        found: dict[int, Origin | None] = {id(origin): origin}
    else:
        found = {}
        for source in sources:
            found |= _origins.get(source) or {id(None): None}
    if found.keys() - known.keys():
        merged = known | found
        if len(merged) > _MOST_ORIGINS:
            merged = dict(list(merged.items())[-_MOST_ORIGINS:]) | {id(None): None}
        _origins[expression] = merged


def _sources(frame: FrameType, new: Any) -> list[Any] | None:
    """The expressions that Dask is deriving `new` from, or None if the program is building it."""
    for caller in dask_callers(frame):
        name = caller.f_code.co_name
        if name == "_reconstruct" or type(new).__name__ == "Fused":
            return []  # unpickled; or a group, which is known by its members
        if name in _COPIES or name in _RULES or name in _EXPANSIONS:
            variables = caller.f_locals
            own = variables.get(_COPIES.get(name, "self"))
            if is_instance(own, "Expr"):
                return _rewritten(new, own, variables.get("parent"), name) if name in _RULES else [own]
    return None


def _rewritten(new: Any, own: Any, parent: Any, rule: str) -> list[Any]:
    """A rule sees an expression, its inputs and perhaps its parent. `new` replaces none that it reads."""
    below = {id(expression) for expression in _walk([new], depth=4)} - {id(new)}
    parents = [parent] if rule.endswith("_up") and is_instance(parent, "Expr") else []
    inputs = own.dependencies()
    alike = [e for e in (own, *parents, *inputs) if type(e) is type(new) and id(e) not in below]
    if parents:
        return alike or [own, *parents]
    # A rule that looks down may fold its first input into what it makes, as head() does a sort.
    return alike or [own, *(e for e in inputs[:1] if id(e) not in below)]


def _walk(roots: Iterable[Any], depth: float = float("inf")) -> Iterator[Any]:
    seen: set[int] = set()
    level = list(roots)
    while level and depth >= 0:
        fresh = list({id(e): e for e in level if id(e) not in seen}.values())
        seen.update(map(id, fresh))
        yield from fresh
        level = [inner for e in fresh for inner in (*e.dependencies(), *_members(e))]
        depth -= 1


def _members(expression: Any) -> list[Any]:
    return expression.operands[0] if type(expression).__name__ == "Fused" else []


def frame_built(frame: FrameType, _: None) -> None:
    collection = frame.f_locals["self"]
    if not is_instance(collection._expr, "Expr"):
        return  # called as one calls pandas.DataFrame, which Dask refuses only later
    *_inner, entry = dask_callers(frame)
    parents = {}
    # A source, such as a persisted frame, needs nothing of what came before it.
    for value in _arguments(entry) if collection._expr.dependencies() else ():
        if (lineage := _lineages.get(value)) is not None:
            parents[id(lineage)] = lineage
    _lineages[collection] = Lineage(tracer.capture(), tuple(parents.values()))


def _arguments(frame: FrameType) -> Iterator[Any]:
    """What a call into Dask holds, also inside lists, dicts, groupings and accessors."""
    level = list(frame.f_locals.values())
    for _ in range(3):
        yield from level
        level = [inner for value in level for inner in _contents(value)]


def _contents(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind in (list, tuple, dict):
        return () if len(value) > 1000 else value.values() if kind is dict else value
    is_helper = str(kind.__module__).startswith("dask.dataframe") and not hasattr(kind, "__dask_keys__")
    return getattr(value, "__dict__", {}).values() if is_helper else ()


def collections_around(frame: FrameType) -> list[Any]:
    return [value for caller in dask_callers(frame) for value in _arguments(caller)]


def expressions_in(roots: Iterable[Any]) -> list[Any]:
    return list(_walk(roots))


def index_of(expressions: list[Any], collections: Iterable[Any] = ()) -> Index:
    """`collections` are those being computed."""
    index: Index = {}
    computed = tuple(filter(None, map(_lineages.get, collections)))
    expressions = list(filter(_is_op, expressions))
    for expression in expressions:
        known = [_origins.get(e) or {0: None} for e in _walk_members(expression)]
        origins = [origin for each in known for origin in each.values()]
        index[expression._name] = op = Op(expression._name, origins, is_frame=True)
        if any(len(each) > 1 for each in known):
            op.computed = computed
    for expression in expressions:
        needs = (index.get(need._name) for need in expression.dependencies())
        index[expression._name].upstream = list(filter(None, needs))
    return index


def _is_op(expression: Any) -> bool:
    """The expression that wraps a delayed argument takes that call's name, but is not that call."""
    return is_instance(expression, "SingletonExpr") and not any(
        is_instance(operand, "Delayed") and operand.key == expression._name for operand in expression.operands
    )


def _walk_members(expression: Any) -> list[Any]:
    return [inner for member in _members(expression) for inner in _walk_members(member)] or [expression]
