"""What happened to a column before the op that failed on it. The line to edit is usually there.

All of it is read from the schemas of the steps, so a step that `trials` may not ask ends the search.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl

from ... import Origin
from .._kit import lines_of
from .._kit.columns import SIDES, Event
from . import messages
from .lengths import is_about_lengths
from .parts import Op, Part, step_at
from .steps import FILTER, PROJECTIONS, STACKING, TABLE, Step, frames_read_by
from .trials import Trials

_MOST_COLUMNS = 3
# A column of the source would not pass through these unless they named it.
_LISTING_THEIR_COLUMNS = ("select", "select_seq", "agg", "unpivot")
# These cannot repeat a row, and are not where a program removes repeats.
_PASSING_ROWS_ON = PROJECTIONS | {FILTER, "sort", "rename", "drop", "drop_nulls", "cast", "slice", "cache"}
_ABOUT_AN_ARGUMENT = re.compile(r"regex error|.*(duration string|parse time zone)|cannot format")


class Link(NamedTuple):
    """A column as one step gave it."""

    step: Step
    name: str
    part: Part | None  # the expression that gave it, unless it only passed through the step


type Trail = list[Link]  # from the input of the failing op back to where the column began


class History:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._error = trials.error
        self._message = messages.complaint(trials.error)
        self._parts: dict[Step, dict[str, Part]] = {}

    def before(self, op: Op) -> list[Event]:
        step = step_at(op)
        inputs = frames_read_by(step)
        missing = messages.missing_column(self._error)
        if not inputs or step.hides_steps:
            return []
        if is_about_lengths(self._error) or _ABOUT_AN_ARGUMENT.match(self._message):
            return []
        if missing is not None:
            events = self._made_beside(op, missing) or self._absence(self._lacking(inputs, missing), missing)
            if step.kind in STACKING and missing in self._schema(inputs[0]):
                events.append(self._addition(inputs[0], missing))
            return events
        if self._error.kind.__name__ == "DuplicateError":
            return self._repetition(step)
        validation = messages.failed_validation(self._error)
        if validation is not None:
            return self._repeated_keys(op, validation)
        if step.kind in STACKING:
            return self._differences(step)

        columns = self.read_by(op)
        events = []
        for frame, name in columns:
            side = ""
            if step.kind.startswith("join") and len(inputs) == len(SIDES):
                side = SIDES[inputs.index(frame)]
            for trail in self.trails(frame, name):
                if len(columns) < _MOST_COLUMNS:
                    events += self._last_change(trail, side)
                events.append(self._typing(trail, side))
                if len(columns) > 1:
                    break  # the inputs of a concat would crowd the other side out
        return events

    def read_by(self, op: Op) -> list[tuple[Step, str]]:
        """The columns of its inputs that the error can be about. None if they are too many to show."""
        step = step_at(op)
        inputs = frames_read_by(step)
        keys = messages.mismatched_keys(self._error)
        if keys:
            found = list(zip((inputs[0], inputs[-1]), keys, strict=True))
            return [(frame, name) for frame, name in found if name in self._schema(frame)]

        found = [(frame, name) for frame in inputs for name in self._schema(frame)]
        named = [(frame, name) for frame, name in found if self._is_named(name)]
        if isinstance(op, Part):
            read = op.columns()
            found = [(frame, name) for frame, name in found if read is None or name in read]
        elif step.is_sink and "CSV" in self._message:
            found = [(frame, name) for frame, name in found if self._schema(frame)[name].is_nested()]
        else:
            read = {*step.words, *(name for each in step.expressions for name in each.meta_root_names())}
            found = named or [(frame, name) for frame, name in found if name in read]

        # The two sides of a mismatch are both wanted, even if the message names only one.
        if len(found) > 2:
            found = [column for column in found if column in named] or found
        if len(found) > 2:
            found = [column for column in found if self._is_named(self._type(*column))] or found
        return found if len(found) <= _MOST_COLUMNS else []

    def trails(self, frame: Step, name: str) -> Iterator[Trail]:
        """There are several after a concat."""
        seen = set()
        pending: list[tuple[Step, str, Trail]] = [(frame, name, [])]
        while pending:
            step, name, later = pending.pop()
            if (step, name) not in seen:
                seen.add((step, name))
                link = Link(step, name, self._parts_by_output(step).get(name))
                sources = self._sources(link)
                pending += [(*source, [*later, link]) for source in reversed(sources)]
                if not sources:
                    yield [*later, link]

    # A column that is missing

    def _made_beside(self, op: Op, name: str) -> list[Event]:
        """The expressions of one step cannot read each other's results."""
        if not isinstance(op, Part):
            return []
        for part in self._trials.query.parts(op.step):
            if part.whole is None and part.own_text == f'.alias("{name}")' and op not in part.inward():
                words = "COLUMN is made by that same step, too late to be read,"
                return [Event(words, name, _origin_of(part))]
        return []

    def _lacking(self, inputs: Sequence[Step], name: str) -> list[Step]:
        """Both sides of a join may lack a key of the one. The message lists the columns of that side."""
        lacking = [frame for frame in inputs if name not in self._schema(frame)]
        listed = [frame for frame in lacking if all(map(self._is_named, self._schema(frame)))]
        return listed or lacking

    def _absence(self, frames: Sequence[Step], name: str) -> list[Event]:
        events = []
        pending = list(frames)
        for step in pending:
            inputs = frames_read_by(step)
            if any(name in self._schema(each) for each in inputs):
                events.append(Event(f"COLUMN {self._removal(step)}", name, step.origin))
                events += self._grouping_without(step, name)
            else:
                pending += [each for each in inputs if each not in pending]
        if events or not frames:
            return events
        return self._as_a_field(frames[0], name) or self._never_there(frames[0], name)

    def _as_a_field(self, frame: Step, name: str) -> list[Event]:
        for column, dtype in self._schema(frame).items():
            if isinstance(dtype, pl.Struct) and name in dtype.to_schema():
                origin = self._typing(next(self.trails(frame, column))).origin
                return [Event("COLUMN is a field of the struct that was made", name, origin)]
        return []

    def _never_there(self, frame: Step, name: str) -> list[Event]:
        """No step had the column, so the places to show are those that gave other names."""
        suggested = messages.suggested_column(self._error)
        similar = {each for each in self._schema(frame) if each == suggested or _is_similar(each, name)}
        step = self._first_back(frame, lambda new: not similar.isdisjoint(new))
        if frames_read_by(step) and similar:
            return [Event("a column with a similar name was added", name, step.origin)]
        if not (self._schema(step) and self._schema(frame)):
            return []
        in_source = Event("COLUMN is not in the data that entered the query", name, step.origin)
        if similar:
            return [in_source]

        events: list[Event] = []
        step = frame
        while inputs := frames_read_by(step):
            events = events or self._without_an_alias(step) or self._other_names(step, name)
            if events and step.kind in _LISTING_THEIR_COLUMNS:
                return events
            step = inputs[0]
        return [*events, in_source]

    def _without_an_alias(self, step: Step) -> list[Event]:
        """Polars names such a result after the first column that it reads, or else `literal`."""
        for name, part in self._parts_by_output(step).items():
            if _without_names(part) is part and (len(part.columns() or ()) > 1 or name == "literal"):
                return [Event("an expression without an alias became COLUMN", name, _origin_of(part))]
        return []

    def _other_names(self, step: Step, name: str) -> list[Event]:
        """If the step replaced some names by others, as `unpivot`, `unnest` or an aggregation does."""
        frame = frames_read_by(step)[0]
        before, after = self._schema(frame), self._schema(step)
        removed = [each for each in before if each not in after]
        if not removed or after.keys() <= before.keys():
            return []
        events = [Event("COLUMN is not among the new names that were given", name, step.origin)]
        if step.kind == "unnest":
            origin = self._typing(next(self.trails(frame, removed[0]))).origin
            events.append(Event("the struct that was unnested got its fields", None, origin))
        return events

    def _removal(self, step: Step) -> str:
        if self._trials.schema(step) is None:
            return "was last seen going into the step"
        if step.name == "rename":
            return "was renamed"
        return "was dropped"

    def _grouping_without(self, step: Step, name: str) -> list[Event]:
        """To keep a column through an aggregation, one may as well make it a key."""
        grouping = step
        while grouping.parents[0].is_grouping:  # each `having` is a step between them
            grouping = grouping.parents[0]
        if lines_of(grouping.origin) == lines_of(step.origin) or not self._schema(step):
            return []
        return [Event("COLUMN is not among the keys", name, grouping.origin)]

    def _addition(self, frame: Step, name: str) -> Event:
        step = self._first_back(frame, lambda new: name in new)
        verb = "was added" if frames_read_by(step) else "entered the query"
        return Event(f"COLUMN {verb}", name, step.origin)

    def _first_back(self, step: Step, is_sought: Callable[[set[str]], bool]) -> Step:
        """Along left inputs, the last step whose new columns are sought, or else the source."""
        while inputs := frames_read_by(step):
            if is_sought(self._schema(step).keys() - self._schema(inputs[0]).keys()):
                break
            step = inputs[0]
        return step

    # A name or a key that is repeated

    def _repetition(self, step: Step) -> list[Event]:
        expressions = self._expressions_giving_columns(step)
        if expressions and step in self._trials.barred(rerun=False):
            return []  # to ask an expression for its name may call the function of a `name.map`
        first: dict[str, Part] = {}
        for part in expressions:
            name = self._trials.attempts.result_of(part.expression.meta_output_name)
            if name in first and self._is_named(name):
                return [
                    Event("COLUMN is first made", name, _origin_of(first[name])),
                    Event("COLUMN is made again", name, _origin_of(part)),
                ]
            if name is not None:
                first[name] = part
        # Unless a selector such as `pl.all()` hands the input's columns on, the step made both itself.
        if expressions and not any(part.columns() is None and not part.inputs for part in expressions):
            return []
        frame = frames_read_by(step)[0]
        repeated = [name for name in self._schema(frame) if self._is_named(name)]
        return [self._addition(frame, name) for name in repeated[:1]]

    def _repeated_keys(self, op: Op, validation: str) -> list[Event]:
        """The types of the keys are beside the point, and so is a side that may have repeats."""
        inputs = frames_read_by(step_at(op))
        events = []
        for frame, side, count in zip((inputs[0], inputs[-1]), SIDES, validation.split(":"), strict=True):
            if count != "1":
                continue
            for owner, name in self.read_by(op):
                if owner is frame:
                    events += self._last_change(next(self.trails(frame, name)), side)
            step = frame
            while step.kind in _PASSING_ROWS_ON and step.parents:
                step = step.parents[0]
            events.append(Event(f"{side}where keys must be unique, the rows come from", None, step.origin))
        return events

    # Frames that cannot be stacked

    def _differences(self, step: Step) -> list[Event]:
        frames = [frame for frame in step.parents if self._schema(frame)]
        fills_gaps = any(word.startswith("diagonal") for word in step.words)
        for other in frames[1:]:
            pair = frames[0], other
            first, second = map(self._schema, pair)
            for has, lacks in () if fills_gaps else (pair, pair[::-1]):
                for name in self._schema(has):
                    if name not in self._schema(lacks):
                        return [*self._absence([lacks], name), self._addition(has, name)]
            for name in first:
                if second.get(name, first[name]) != first[name]:
                    return [self._typing(next(self.trails(frame, name))) for frame in pair]
            if list(first) != list(second) and not fills_gaps:
                return [Event("the columns got their order", None, self._ordering(each)) for each in pair]
        return []

    def _ordering(self, step: Step) -> Origin | None:
        while step.parents and list(self._schema(frames_read_by(step)[0])) == list(self._schema(step)):
            step = frames_read_by(step)[0]
        return step.origin

    # A column's type and values

    def _typing(self, trail: Trail, side: str = "") -> Event:
        count = self._count_of_one_type(trail)
        link = trail[count - 1]
        if link.step.kind == TABLE:
            verb = "entered the query as"
        elif link.step.is_scan:
            verb = "was read as"
        elif trail[count:] and trail[count].name == link.name:
            verb = "became"
        else:
            verb = "was made as"
        origin = _origin_of(self._call_that_types(link.part)) if link.part else link.step.origin
        return _event(trail, link, side, f"{verb} {self._type(link.step, link.name)}", origin)

    def _last_change(self, trail: Trail, side: str) -> list[Event]:
        """Since it got its type: the last change of its values, or else of its name."""
        namings = []
        for link, earlier in pairwise(trail[: self._count_of_one_type(trail)]):
            if link.part is not None and _without_names(link.part).inputs:
                return [_event(trail, link, side, "was computed", _origin_of(link.part))]
            if link.name != earlier.name:
                origin = _origin_of(link.part) if link.part else link.step.origin
                namings.append(_event(trail, link, side, "got its name", origin))
        return namings[:1]

    def _count_of_one_type(self, trail: Trail) -> int:
        types = [self._schema(link.step)[link.name] for link in trail]
        return next((count for count, each in enumerate(types) if each != types[0]), len(trail))

    def _call_that_types(self, part: Part) -> Part:
        """The `cast` in `col("a").cast(pl.String).str.strip_chars()`."""
        types = list((self._trials.outputs(part) or {}).values())
        while part.inputs and part.inputs[0].inputs and part.call != "when":
            if list((self._trials.outputs(part.inputs[0]) or {}).values()) != types:
                break
            part = part.inputs[0]
        return part

    def _sources(self, link: Link) -> list[tuple[Step, str]]:
        """The columns of the step's inputs that it continues. None if it was made of several others."""
        step, name = link.step, link.name
        inputs = frames_read_by(step)
        names = [name]
        if link.part is not None:
            names = self._continued_by(link.part, name)
        elif step.kind == "rename":
            names = _at_position_of(name, self._schema(step), self._schema(inputs[0]))
        elif step.kind.startswith("join") and not any(name in self._schema(each) for each in inputs):
            names = [name.removesuffix(word) for word in step.words]  # one of them is the suffix
            inputs = inputs[-1:]
        found = [(frame, each) for frame in inputs for each in names if each in self._schema(frame)]
        return found if step.kind in STACKING else found[:1]

    def _continued_by(self, part: Part, name: str) -> list[str]:
        read = part.columns()
        if read is not None:
            return list(read) if len(read) == 1 else list(read & {name})
        selectors = [each for each in part.inward() if not each.inputs and each.columns() is None]
        outputs, selected = self._trials.outputs(part), selectors and self._trials.outputs(selectors[0])
        return _at_position_of(name, outputs or {}, selected or {})

    def _parts_by_output(self, step: Step) -> dict[str, Part]:
        if step not in self._parts:
            # A selector in `agg` leaves the keys out, so the grouping comes last and has its say on those.
            parts = sorted(self._expressions_giving_columns(step), key=lambda part: part.step is not step)
            self._parts[step] = {name: part for part in parts for name in self._trials.outputs(part) or ()}
        return self._parts[step]

    def _expressions_giving_columns(self, step: Step) -> list[Part]:
        steps = [step] if step.kind in PROJECTIONS else []
        if step.kind == "agg":
            steps = [step.parents[0], step]
        return [part for each in steps for part in self._trials.query.parts(each) if part.whole is None]

    def _schema(self, step: Step) -> dict[str, Any]:
        return self._trials.schema(step) or {}

    def _type(self, step: Step, name: str) -> str:
        """As Polars' messages have it. The `repr` of an Enum would list its values."""
        return self._trials.attempts.result_of(self._schema(step)[name]._string_repr) or "its type"

    def _is_named(self, word: str) -> bool:
        return any(f"{quote}{word}{quote}" in self._message for quote in "'\"`")


def _event(trail: Trail, link: Link, side: str, words: str, origin: Origin | None) -> Event:
    subject = "COLUMN" if link.name == trail[0].name else "the source of COLUMN"
    return Event(f"{side}{subject} {words}", trail[0].name, origin)


def _at_position_of(name: str, after: dict[str, Any], before: dict[str, Any]) -> list[str]:
    if len(after) != len(before):
        return []
    return [old for new, old in zip(after, before, strict=True) if new == name]


def _is_similar(one: str, other: str) -> bool:
    """They differ only in case or in a suffix, such as a join gives."""
    ones, others = ({name.lower(), name.lower().rpartition("_")[0] or name} for name in (one, other))
    return not ones.isdisjoint(others)


def _without_names(part: Part) -> Part:
    while len(part.inputs) == 1 and part.call.startswith(("alias", "name.")):
        part = part.inputs[0]
    return part


def _origin_of(part: Part) -> Origin | None:
    origins = _without_names(part).origins()
    return origins[0] if len(origins) == 1 else part.step.origin
