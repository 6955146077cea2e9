"""DataFrames. The optimiser replaces every expression, so each new one inherits from those it came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from types import FrameType
from typing import Any
from weakref import ref

from ... import WeakTable, capture
from .lineages import Lineage
from .ops import Index, Op, Origins
from .stack import dask_callers, is_instance

_MOST_ORIGINS = 32
_REACH_OF_A_RULE = 3  # expressions below its own

# The optimiser's own functions, and the variable that holds the expression which each is copying.
_COPIES = {
    "simplify_once": "expr",
    "rewrite": "expr",
    "lower_once": "out",
    "_substitute": "self",
    "substitute_parameters": "self",
}
UPWARD_RULES = ("_simplify_up", "_tune_up")
RULES = (*UPWARD_RULES, "_simplify_down", "_tune_down")
EXPANSIONS = ("_lower", "_layer", "_task", "_divisions", "_meta")
_BUILD_NO_OP = ("_reconstruct", "simplify", "lower_completely", "optimize_until")


@dataclass(frozen=True, eq=False, slots=True)
class _Provenance:
    """But for the last, the fields are those of an Op."""

    origins: Origins
    built_as: str | None = None
    by_column: dict[str, Origins] = field(default_factory=dict)
    filters: Origins = ()
    is_join: bool = False
    built: ref[Any] | None = None
    is_blend: bool = False  # of different ops, and not one op that several lines built


_UNKNOWN = _Provenance((None,))
_JOIN = _Provenance((), is_join=True)
_provenances: WeakTable[_Provenance] = WeakTable()


def expression_built(frame: FrameType, expression: Any) -> None:
    found = _provenance_of_new(frame, expression)
    known = _provenances.get(expression)  # equal expressions are one object
    if found is None or found is known:
        return
    if known is not None:
        found = _merged([known, found])
    _provenances[expression] = found


def _provenance_of_new(frame: FrameType, new: Any) -> _Provenance | None:
    if _members(new):
        return None  # a group is known by its members
    for caller in dask_callers(frame):
        name = caller.f_code.co_name
        if name in _BUILD_NO_OP:
            return None
        if name == "finalize_compute":
            return _JOIN
        if name in _COPIES or name in RULES or name in EXPANSIONS:
            own = caller.f_locals.get(_COPIES.get(name, "self"))
            if is_instance(own, "Expr"):
                return _derived(new, own, caller)
    origins = (capture(),)
    return _Provenance(origins, _name_of(new), dict.fromkeys(_assigned_by(new), origins), built=ref(new))


def _name_of(expression: Any) -> str:
    """Dask names most expressions after their function, but some of those are just `operation`."""
    name: str = expression._name
    return type(expression).__name__ if name.startswith("operation-") else name


def _derived(new: Any, own: Any, call: FrameType) -> _Provenance:
    if call.f_code.co_name in RULES and not is_instance(new, "FusedIO"):  # which only groups its own reads
        return _made_by_rule(new, own, parent_in(call))
    found = _provenance(own)
    if call.f_code.co_name == "substitute_parameters" and call.f_back and not new.dependencies():
        # So a reader takes over the filter above it.
        filters = [
            _provenance(each).origins for each in parent_in(call.f_back) if is_instance(each, "Filter")
        ]
        if filters:
            found = replace(found, filters=_union([found.filters, *filters]))
    return found


def parent_in(rule: FrameType) -> list[Any]:
    """The expression above a rule's own, if the rule looks up. Subclasses may rename the argument."""
    if rule.f_code.co_name not in UPWARD_RULES:
        return []
    given = map(rule.f_locals.get, rule.f_code.co_varnames[1:2])
    return [parent for parent in given if is_instance(parent, "Expr")]


def _made_by_rule(new: Any, own: Any, parents: list[Any]) -> _Provenance:
    """A rule sees an expression, its inputs and perhaps its parent. `new` replaces none that it builds on."""
    kept = {id(each) for each in islice(_first_inputs(new), 2 * _REACH_OF_A_RULE)}
    first_inputs = list(islice(_first_inputs(own), _REACH_OF_A_RULE))
    other_inputs = [each for each in own.dependencies()[1:] if type(each) is type(new)]
    if other_inputs:
        read = {id(each) for each in _walk(new.dependencies(), _REACH_OF_A_RULE)}
        other_inputs = [each for each in other_inputs if id(each) not in read]

    def replaced(expressions: list[Any]) -> list[Any]:
        return [each for each in expressions if type(each) is type(new) and id(each) not in kept]

    sources = replaced([own, *parents, *first_inputs[:1], *other_inputs])
    if not sources:
        # A rule that looks down may fold its first input into what it makes, as head() does a sort.
        sources = [own, *(parents or [each for each in first_inputs[:1] if id(each) not in kept])]
    return _inherited(new, sources + replaced(first_inputs[1:]))


def _inherited(new: Any, sources: list[Any]) -> _Provenance:
    provenances = list(map(_provenance, sources))
    if len(provenances) > 1 and not is_instance(new, "Repartition"):
        provenances = [each for each in provenances if each is not _JOIN] or provenances
    found = _merged(provenances)
    if len(provenances) == 1:
        return found
    # Of two assignments to one column, only the later is kept. It is the first source.
    latest = {name: origins for each in reversed(provenances) for name, origins in each.by_column.items()}
    is_blend = found.is_blend or any(len(each.origins) < len(found.origins) for each in provenances)
    return replace(found, by_column=latest, is_blend=is_blend)


def _merged(provenances: list[_Provenance]) -> _Provenance:
    if len(provenances) == 1:
        return provenances[0]
    columns = {name for each in provenances for name in each.by_column}
    return _Provenance(
        _union(each.origins for each in provenances),
        provenances[0].built_as,
        {name: _union(each.by_column.get(name, each.origins) for each in provenances) for name in columns},
        _union(each.filters for each in provenances),
        any(each.is_join for each in provenances),
        provenances[0].built,
        any(each.is_blend for each in provenances),
    )


def _union(groups: Iterable[Origins]) -> Origins:
    # By id, which is quick: origins are interned.
    origins = tuple({id(origin): origin for group in groups for origin in group}.values())
    if len(origins) > _MOST_ORIGINS:
        return (None, *filter(None, origins[1 - _MOST_ORIGINS :]))
    return origins


def _provenance(expression: Any) -> _Provenance:
    return _provenances.get(expression) or _UNKNOWN


def own_origins(expression: Any) -> Origins:
    """Empty for what the optimiser made, which has only inherited its origins."""
    known = _provenance(expression)
    if known.built is None or known.built() is not expression:
        return ()
    return known.origins


def _assigned_by(expression: Any) -> list[str]:
    if type(expression).__name__ != "Assign":
        return []
    return [name for name in expression.keys if type(name) is str]


def _first_inputs(expression: Any) -> Iterator[Any]:
    """Its first input, the first input of that one, and so on."""
    inputs = expression.dependencies()
    while inputs:
        yield inputs[0]
        inputs = inputs[0].dependencies()


def _walk(roots: Iterable[Any], depth: float = float("inf")) -> Iterator[Any]:
    seen: set[int] = set()
    level = list(roots)
    while level and depth >= 0:
        fresh = list({id(each): each for each in level if id(each) not in seen}.values())
        seen.update(map(id, fresh))
        yield from fresh
        level = [inner for each in fresh for inner in (*each.dependencies(), *_members(each))]
        depth -= 1


def _members(expression: Any) -> list[Any]:
    if type(expression).__name__ == "Fused":
        return list(expression.operands[0])
    return []


def expressions_in(roots: Iterable[Any]) -> list[Any]:
    return list(_walk(roots))


def index_of(expressions: list[Any], computed: tuple[Lineage, ...] = ()) -> Index:
    expressions = list(filter(_is_op, expressions))
    is_renumbered = any(map(_renumbers, expressions))
    index = {expression._name: op_of(expression, computed) for expression in expressions}
    for expression in expressions:
        op = index[expression._name]
        op.upstream = [index[need._name] for need in expression.dependencies() if need._name in index]
        op.is_renumbered = is_renumbered
    return index


def op_of(expression: Any, computed: tuple[Lineage, ...]) -> Op:
    members = list(map(_provenance, _unfused(expression)))
    known = _merged(members)
    op = Op(expression._name, known.origins, is_join=known.is_join, filters=known.filters)
    op.is_frame = not is_instance(expression, "ArrayExpr")  # arrays are expressions under query planning
    op.built_as, op.built = known.built_as, known.built
    op.results = tuple(map(ref, computed))
    if len(members) == 1 and _assigned_by(expression):
        op.by_column = known.by_column
    if len(members) == 1 and len(known.origins) > 1 and not known.is_blend:
        op.computed = computed
    return op


def _is_op(expression: Any) -> bool:
    """The expression that wraps a delayed argument takes that call's name, but is not that call."""
    return is_instance(expression, "SingletonExpr") and not any(
        is_instance(operand, "Delayed") and operand.key == expression._name for operand in expression.operands
    )


def _renumbers(expression: Any) -> bool:
    return is_instance(expression, "FusedIO") or (
        is_instance(expression, "PartitionsFiltered") and expression._filtered
    )


def _unfused(expression: Any) -> list[Any]:
    return [inner for member in _members(expression) for inner in _unfused(member)] or [expression]
