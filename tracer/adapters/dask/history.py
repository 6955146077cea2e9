"""What happened to a DataFrame's column before the op that failed on it. The line to edit is often there.

It is read from the metadata of the expressions that the program built. Dask checks most uses of a column
at once, so this serves functions that are given whole partitions or rows, and values that break their type.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any

from ... import Origin
from .._kit.columns import ERRORS_ABOUT_VALUES, SIDES, Event
from .expressions import expressions_in, own_origins
from .lineages import Lineage, among
from .ops import Op, Origins
from .stack import is_instance

_MOST_COLUMNS = 3
_RENAMING = frozenset(("RenameFrame", "ColumnsSetter", "AddPrefix", "AddSuffix"))
# Dask takes on trust what these give.
_CALLING_A_FUNCTION = frozenset(("MapPartitions", "MapPartitionsAlign", "Map", "Apply", "GroupByApply"))
_DESCRIBING_THE_RESULT = ("meta", "parent_meta")
_RESULT_UNLIKE_META = "The columns in the computed data do not match"
_LEAST_SIMILARITY = 0.8  # two swapped letters in a name of five


@dataclass(eq=False)
class _Step:
    """An expression without its data, which the exception must not keep alive."""

    kind: type
    meta: Any  # an empty DataFrame or Series
    origins: Origins
    inputs: list[_Step] = field(default_factory=list)
    assigned: dict[Any, _Step | None] = field(default_factory=dict)  # by column; None for a constant

    @cached_property
    def kinds(self) -> set[str]:
        return {base.__name__ for base in self.kind.__mro__}

    @property
    def is_series(self) -> bool:
        return is_instance(self.meta, "Series")

    @cached_property
    def columns(self) -> dict[Any, str]:
        """The name of each one's type."""
        if self.is_series:
            return {self.meta.name: self.meta.dtype.name}
        if is_instance(self.meta, "DataFrame"):
            return {name: dtype.name for name, dtype in self.meta.dtypes.items()}
        return {}


type _Column = tuple[_Step, Any]  # and its name there


def history_of(candidates: Sequence[Op], error: BaseException) -> Callable[[], list[Event]] | None:
    """Stores the facts. What it returns finds the events, once the note is wanted."""
    op = candidates[0]
    failed = op.built and op.built()
    if failed is None or len(candidates) > 1 or not isinstance(error, ERRORS_ABOUT_VALUES):
        return None
    if not set(op.candidates()).issubset(own_origins(failed)):
        return None  # the optimiser made the op of several
    # The program's own exception may have its own `__str__`.
    message = " ".join(each for each in error.args if type(each) is str)
    if message.startswith(_RESULT_UNLIKE_META):
        return None  # the columns that it lists are the op's own, and not those of its input
    results = tuple(filter(None, (result() for result in op.results)))
    history = _History(message, _words_of(failed), results)
    return partial(history.before, _steps_up_to(failed))


def _steps_up_to(last: Any) -> _Step:
    expressions = expressions_in([last])
    steps = {id(each): _Step(type(each), _meta_of(each), own_origins(each)) for each in expressions}
    for expression in expressions:
        step = steps[id(expression)]
        step.inputs = [steps[id(each)] for each in expression.dependencies()]
        if step.kind.__name__ == "Assign":
            values = [steps.get(id(value)) for value in expression.vals]
            step.assigned = dict(zip(expression.keys, values, strict=True))
    return steps[id(last)]


def _meta_of(expression: Any) -> Any:
    """Only what Dask has found already, since it may call the program's function to find it."""
    if type(expression).__name__ in ("FromGraph", "FromMapProjectable"):
        return expression._meta  # these sources were given it, and do not cache it
    return vars(expression).get("_meta")


def _words_of(expression: Any) -> set[str]:
    """Its arguments that may be names of columns that it reads."""
    names = expression._parameters
    operands = list(expression.operands)
    if any(base.__name__ == "GroupByApply" for base in type(expression).__mro__):
        del operands[len(names) :]  # the keys, which say nothing about what the function does with a group
    operands = [each for name, each in zip_longest(names, operands) if name not in _DESCRIBING_THE_RESULT]
    given = [each if type(each) in (list, tuple, dict) else [each] for each in operands]
    return {word for words in given for word in words if type(word) is str}


@dataclass
class _History:
    message: str
    words: set[str]
    computed: tuple[Lineage, ...]

    def before(self, failed: _Step) -> list[Event]:
        frames = [each for each in failed.inputs if each.columns and not each.is_series]
        events = list(self._removals(frames)) or self._similar_name(frames)
        if events:
            return events

        every = [(frame, name) for frame in frames for name in frame.columns]
        columns = [(frame, name) for frame, name in every if self._is_named(name)]
        columns = columns or [(frame, name) for frame, name in every if name in self.words]
        columns += [(each, each.meta.name) for each in failed.inputs if each.is_series]
        if len(columns) > _MOST_COLUMNS:
            return []
        for step, name in columns:
            side = ""
            if "Merge" in failed.kinds and len(set(failed.inputs)) == len(SIDES):
                side = SIDES[failed.inputs.index(step)]
            events += self._making(step, name, side)
        return events

    def _removals(self, frames: list[_Step]) -> Iterator[Event]:
        """Of a column that the message names and that these frames lack."""
        present = {name for frame in frames for name in frame.columns}
        pending = list(frames)
        for step in pending:
            # A further Series is a mask or a new column, and never stood for the whole table.
            tables = [each for each in step.inputs if each is step.inputs[0] or not each.is_series]
            gone = [name for each in tables for name in each.columns if name not in present]
            name = next(filter(self._is_named, gone), None)
            if name is None:
                pending += [each for each in tables if each not in pending]
            elif step.columns:
                yield Event(f"COLUMN {_removal(step, name)}", name, self._origin_of(step))

    def _similar_name(self, frames: list[_Step]) -> list[Event]:
        """The message of a KeyError is the name that was sought. An earlier step may have misspelt it."""
        owners = {name: frame for frame in frames for name in frame.columns if type(name) is str}
        similar = get_close_matches(self.message, owners, 1, _LEAST_SIMILARITY)
        if not similar or any(map(self._is_named, owners)):
            return []
        name = similar[0]
        step = owners[name]
        while name not in step.assigned:
            earlier = [each for each in step.inputs if name in each.columns]
            if not earlier:
                break
            step = earlier[0]
        return [Event("a column with a similar name was added", name, self._origin_of(step))]

    def _making(self, step: _Step, name: Any, side: str) -> Iterator[Event]:
        """Where it got its type, and since then the last change of each kind."""
        pending: list[tuple[_Step, Any, set[str]]] = [(step, name, set())]
        seen = set()
        while pending:
            step, earlier, changes = pending.pop()
            if (step, earlier) in seen:
                continue
            seen.add((step, earlier))
            subject = side + ("COLUMN" if earlier == name else "the source of COLUMN")
            dtype = step.columns[earlier]
            sources = [(each, old) for each, old in _sources(step, earlier) if each.columns[old] == dtype]
            if not sources:
                yield Event(f"{subject} got the type {dtype} in Dask's metadata", name, self._origin_of(step))
                continue
            change = _change(step, sources[0][0])
            if change is not None and change not in changes:
                yield Event(f"{subject} {change}", name, self._origin_of(step))
                changes = changes | {change}
            pending += [(*source, changes) for source in reversed(sources)]

    def _origin_of(self, step: _Step) -> Origin | None:
        """Equal expressions are one object, which several lines may have built."""
        origins = step.origins
        if len(origins) > 1:
            origins = among(origins, self.computed) or origins
        if len({origin and origin.location() for origin in origins}) != 1:
            return None
        return origins[-1]

    def _is_named(self, name: Any) -> bool:
        return type(name) is str and (name == self.message or repr(name) in self.message)


def _removal(step: _Step, name: str) -> str:
    if name in step.meta.index.names:
        return "became the index"
    if not step.kinds.isdisjoint(_RENAMING):
        return "was renamed"
    if "Merge" in step.kinds and all(name in each.columns for each in step.inputs):
        return "was on both sides, and so got a suffix,"
    return "was dropped"


def _sources(step: _Step, name: Any) -> list[_Column]:
    """The columns of the step's inputs that this one continues."""
    inputs = [each for each in step.inputs if each.columns]
    if name in step.assigned:
        value = step.assigned[name]
        return [(value, value.meta.name)] if value is not None and value.is_series else []
    if not step.kinds.isdisjoint(_RENAMING) and inputs and len(inputs[0].columns) == len(step.columns):
        return [(inputs[0], list(inputs[0].columns)[list(step.columns).index(name)])]
    if step.is_series and len(inputs) == 1 and inputs[0].is_series:
        return [(inputs[0], inputs[0].meta.name)]
    found = [(each, name) for each in inputs if name in each.columns]
    return found if "Concat" in step.kinds else found[:1]


def _change(step: _Step, source: _Step) -> str | None:
    """What the step may have done to the values of a column whose type it kept."""
    calls_a_function = not step.kinds.isdisjoint(_CALLING_A_FUNCTION)
    if step.is_series and (calls_a_function or ("Elemwise" in step.kinds and source.is_series)):
        return "was computed"
    if calls_a_function:
        return "went through a function"
    if "Merge" in step.kinds and source is not step.inputs[0]:
        return "was joined"  # which may leave gaps
    return None
