"""What happened to a DataFrame's column before the op that failed on it. The line to edit is often there.

It is read from the metadata of the expressions that the program built.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property, partial
from itertools import takewhile, zip_longest
from pathlib import PurePath
from typing import Any
from weakref import ref

from ... import Origin
from .._kit import frames_of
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
_NOT_IN_A_GROUPING = "Column not found: "
_ABOUT_TYPES = re.compile(r"dtype|operand type|accessor with|trying to merge on|not supported (with|between)")
_ABOUT_TEXT = re.compile(r"'str'|\bstring\b")
_TYPES_OF_TEXT = ("str", "string", "object")
_LEAST_SIMILARITY = 0.8  # two swapped letters in a name of five


@dataclass(eq=False)
class _Step:
    """An expression without its data, which the exception must not keep alive."""

    kind: type
    meta: Any  # an empty DataFrame or Series
    origins: Origins
    inputs: list[_Step] = field(default_factory=list)
    assigned: dict[Any, _Step | None] = field(default_factory=dict)  # by column; None for a constant
    stacks_rows: bool = False
    filled: list[Any] = field(default_factory=list)  # the columns that a `fillna` was asked to fill

    @cached_property
    def kinds(self) -> set[str]:
        return {base.__name__ for base in self.kind.__mro__}

    @property
    def is_series(self) -> bool:
        return is_instance(self.meta, "Series")

    @property
    def tables(self) -> list[_Step]:
        """Its inputs, but for a further Series. That is a mask or a new column, and never the whole table."""
        return [each for each in self.inputs if each is self.inputs[0] or not each.is_series]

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
    failed = op.built() if op.built else None
    if failed is None or len(candidates) > 1 or not isinstance(error, ERRORS_ABOUT_VALUES):
        return None
    if not set(op.candidates()).issubset(own_origins(failed)):
        return None  # the optimiser made the op of several
    message = _message_of(error)
    if message.startswith(_RESULT_UNLIKE_META):
        return None  # the columns that it lists are the op's own, and not those of its input
    results = tuple(filter(None, (result() for result in op.results)))
    history = _History(message, _words_of(failed), results, _is_a_failed_lookup(error, failed))
    return partial(history.before, _steps_of(failed.dependencies()), is_instance(failed, "Merge"))


def history_of_refusal(
    refused: Any | None, inputs: list[Any], error: BaseException, results: tuple[Lineage, ...]
) -> Callable[[], list[Event]]:
    """The same for a step that Dask refused at once, perhaps before it had an expression.

    Programs handle such errors often, as with `hasattr`, so even the walk of the earlier steps waits.
    Until then the error's own traceback keeps the inputs alive.
    """
    message = _message_of(error)
    words = set() if refused is None else _words_of(refused)
    history = _History(message, words, results, _is_a_failed_lookup(error, refused))
    references, is_merge = list(map(ref, inputs)), is_instance(refused, "Merge")

    def events() -> list[Event]:
        expressions = [reference() for reference in references]
        if any(each is None for each in expressions):
            return []
        if not _ABOUT_TYPES.search(message):  # then no value is at fault, since Dask has read none
            return history.absence(_steps_of(expressions))
        return history.before(_steps_of(expressions), is_merge)

    return events


def _message_of(error: BaseException) -> str:
    """From its arguments, since the program's own exception may have its own `__str__`."""
    parts = [each for each in error.args if type(each) is str]
    for names in error.args:
        # `dropna` and `drop_duplicates` list the columns that they lack.
        if type(names) is list or type(names) is getattr(sys.modules.get("pandas"), "Index", None):
            parts += [repr(name) for name in names[:_MOST_COLUMNS] if type(name) is str]
    return " ".join(parts)


def _is_a_failed_lookup(error: BaseException, failed: Any) -> bool:
    """True if pandas sought a column in vain. A dict or an index also raises KeyError."""
    if not isinstance(error, KeyError):
        return False
    if _message_of(error).startswith(_NOT_IN_A_GROUPING):
        return True
    paths = [PurePath(frame.f_code.co_filename) for frame in reversed(frames_of(error))]
    files = {path.name for path in takewhile(lambda path: "pandas" in path.parts, paths)}
    if "indexing.py" in files:
        return False
    is_given_rows = type(failed).__name__ == "Apply"
    return "frame.py" in files or "merge.py" in files or (is_given_rows and "series.py" in files)


def _steps_of(last: list[Any]) -> list[_Step]:
    """They are linked to all the steps before them."""
    expressions = expressions_in(last)
    steps = {id(each): _Step(type(each), _meta_of(each), own_origins(each)) for each in expressions}
    for expression in expressions:
        step = steps[id(expression)]
        step.inputs = [steps[id(each)] for each in expression.dependencies()]
        if step.kind.__name__ == "Assign":
            values = [steps.get(id(value)) for value in expression.vals]
            step.assigned = dict(zip(expression.keys, values, strict=True))
        if step.kind.__name__ == "Fillna":
            value = expression.operand("value")
            step.filled = list(value if type(value) is dict else step.columns)
        step.stacks_rows = step.kind.__name__ == "Concat" and expression.operand("axis") == 0
    return [steps[id(each)] for each in last]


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
    is_a_failed_lookup: bool

    def before(self, inputs: list[_Step], is_merge: bool) -> list[Event]:
        events = self.absence(inputs)
        if events:
            return events

        every = [(frame, name) for frame in _frames_among(inputs) for name in frame.columns]
        columns = [(frame, name) for frame, name in every if self._is_named(name)]
        columns = columns or [(frame, name) for frame, name in every if name in self.words]
        columns += [(each, each.meta.name) for each in inputs if each.is_series]
        if not columns and _ABOUT_TEXT.search(self.message):
            columns = [(frame, name) for frame, name in every if frame.columns[name] in _TYPES_OF_TEXT]
        if len(columns) > _MOST_COLUMNS:
            return []
        for step, name in columns:
            side = ""
            if is_merge and len(set(inputs)) == len(SIDES):
                side = SIDES[inputs.index(step)]
            events += self._making(step, name, side)
        return events

    def absence(self, inputs: list[_Step]) -> list[Event]:
        """Why the column that the message names is not there."""
        frames = _frames_among(inputs)
        if self.is_a_failed_lookup:  # one side of a join may have the key that the other lacks
            frames = [frame for frame in frames if not any(map(self._is_named, frame.columns))] or frames
        return list(self._removals(frames)) or self._similar_name(frames) or self._never_there(frames)

    def _removals(self, frames: list[_Step]) -> Iterator[Event]:
        """Of a column that the message names and that these frames lack."""
        present = {name for frame in frames for name in frame.columns}
        pending = list(frames)
        for step in pending:
            tables = step.tables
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

    def _never_there(self, frames: list[_Step]) -> list[Event]:
        """The readers and functions that could have given the column."""
        if not (self.is_a_failed_lookup and self.message):
            return []
        events = []
        pending = list(frames)
        for step in pending:
            if any(map(self._is_named, step.columns)):
                return []
            if step.inputs and step.kinds.isdisjoint(_CALLING_A_FUNCTION):
                pending += [each for each in step.tables if each not in pending]
            elif step.columns:
                events.append(
                    Event("Dask's metadata had no column of that name", None, self._origin_of(step))
                )
        return events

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
            if step.stacks_rows:
                yield from self._gap(step, earlier, subject, name)
            dtype = step.columns[earlier]
            sources = [(each, old) for each, old in _sources(step, earlier) if each.columns[old] == dtype]
            if not sources:
                yield Event(f"{subject} got the type {dtype} in Dask's metadata", name, self._origin_of(step))
                continue
            change = _change(step, earlier, sources[0][0])
            if change is not None and change not in changes:
                yield Event(f"{subject} {change}", name, self._origin_of(step))
                changes = changes | {change}
            pending += [(*source, changes) for source in reversed(sources)]

    def _gap(self, concat: _Step, earlier: Any, subject: str, name: Any) -> Iterator[Event]:
        """The rows of a frame that lacks the column get missing values."""
        lacking = [each for each in _frames_among(concat.inputs) if earlier not in each.columns]
        if lacking and type(earlier) is str:
            yield Event(f"{subject} was stacked on a frame that lacks it", name, self._origin_of(concat))
            yield from replace(self, message=earlier, is_a_failed_lookup=False).absence(lacking)

    def _origin_of(self, step: _Step) -> Origin | None:
        """Equal expressions are one object, which several lines may have built."""
        origins = step.origins
        if len(origins) > 1:
            origins = among(origins, self.computed) or origins
        if len({origin and origin.location() for origin in origins}) != 1:
            return None
        return origins[-1]

    def _is_named(self, name: Any) -> bool:
        if type(name) is not str:
            return False
        if name == self.message or repr(name) in self.message:
            return True
        # Arrow and a grouping give the name without quotes.
        return f"for column {name} with" in self.message or self.message == _NOT_IN_A_GROUPING + name


def _frames_among(steps: list[_Step]) -> list[_Step]:
    return [each for each in steps if each.columns and not each.is_series]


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


def _change(step: _Step, name: Any, source: _Step) -> str | None:
    """What the step may have done to the values of a column whose type it kept."""
    calls_a_function = not step.kinds.isdisjoint(_CALLING_A_FUNCTION)
    if step.is_series and (calls_a_function or ("Elemwise" in step.kinds and source.is_series)):
        return "was computed"
    if calls_a_function:
        return "went through a function"
    if name in step.filled:
        return "went through fillna"
    if "Merge" in step.kinds and source is not step.inputs[0]:
        return "was joined"  # which may leave gaps
    return None
