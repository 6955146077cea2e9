"""What a column's name in a message says about who can have read it."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

from .parts import Part
from .steps import PROJECTIONS, SQL, Step
from .trials import Trials


class Columns:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._query = trials.query

    @cached_property
    def known(self) -> set[str]:
        """The names that the query is seen to use. Any other may be one that Polars made up."""
        names: set[str] = set()
        for step in self._query.steps:
            names.update(self._trials.schema(step) or ())
            for expression in step.expressions:
                names.update(expression.meta_root_names())
        return names - {"", "literal"}

    def may_read(self, step: Step, names: Collection[str] | None, name: str) -> bool:
        """Can something in `step` that reads `names` fail on a column that the message calls `name`?"""
        if names is None or name in names or name not in self.known:
            return True
        if step.kind in PROJECTIONS or step.kind == "agg":
            return False
        # A predicate is moved to earlier steps, where its columns have their earlier names.
        later = self._later_names(name)
        return later is None or any(each.startswith(tuple(later)) for each in names)

    def may_be_read_by_sql(self, step: Step, name: str) -> bool:
        statement = " ".join(step.words).lower()
        if name not in self.known or not statement or "columns" in statement or "natural" in statement:
            return True
        later = self._later_names(name, before=step)
        return later is None or any(each.lower() in statement for each in later)

    def _later_names(self, name: str, before: Step | None = None) -> set[str] | None:
        """All that the column may be called further on, but for a join's suffix. None if that is unknown."""
        names = {name}
        for step in self._query.steps:
            if step is before:
                break
            if step.hides_steps or (step.kind == SQL and name.lower() in " ".join(step.words).lower()):
                return None
            if step.kind == "rename" or step.kind.startswith("join"):
                keys = {key for expression in step.expressions for key in expression.meta_root_names()}
                keys.update(step.words)
                if not names.isdisjoint(keys):
                    names |= keys
            for part in self._query.parts(step):
                if part.whole is None and _only_renames(part):
                    read = part.columns()
                    if read is None or part.call != "alias":
                        return None
                    if not names.isdisjoint(read):
                        names.add(part.expression.meta_output_name())
        return names


def _only_renames(part: Part) -> bool:
    if not part.inputs:
        return False
    while len(part.inputs) == 1 and part.call.startswith(("alias", "name.", "replace")):
        part = part.inputs[0]
    return not part.inputs and not part.is_literal
