"""What is known of a lazy query. A step holds only what the plans built on it hold too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ... import Origin, WeakTable

UNKNOWN = "unknown"  # the kind of a frame whose steps were not seen
TABLE = "lazy"  # and of one that holds data in memory


@dataclass(eq=False, slots=True)
class Step:
    name: str  # of the function that the program called
    kind: str  # of the function inside Polars that made the plan
    origin: Origin | None
    plan: Any  # a PyLazyFrame, or a PyLazyGroupBy
    parents: Sequence[Step] = ()
    expressions: Sequence[Any] = ()  # of PyExpr
    expression_origins: Sequence[Origin | None] = ()  # if the step applies each expression separately
    functions: Sequence[Any] = ()  # the code of each function given to the step itself, or None
    validates: bool = False  # a join that checks its keys

    @property
    def is_sink(self) -> bool:
        return "sink" in self.kind or "sink" in self.name or self.kind == "collect_all"

    @property
    def hides_steps(self) -> bool:
        return self.kind in (UNKNOWN, "pipe_with_schema")

    @property
    def is_grouping(self) -> bool:
        return type(self.plan).__name__ == "PyLazyGroupBy"

    def suspects(self) -> list[Suspect]:
        """Each of its expressions if it has several, or else the whole step."""
        count = len(self.expression_origins)
        return [Suspect(self, index) for index in range(count)] if count > 1 else [Suspect(self)]


@dataclass(frozen=True, slots=True)
class Suspect:
    """A step, or one expression of it."""

    step: Step
    index: int | None = None

    @property
    def origin(self) -> Origin | None:
        own = None if self.index is None else self.step.expression_origins[self.index]
        return own or self.step.origin

    @property
    def texts(self) -> list[str]:
        """The expressions as Polars prints them."""
        expressions = self.step.expressions
        return [each.to_str() for each in (expressions if self.index is None else [expressions[self.index]])]


steps: WeakTable[Step] = WeakTable()  # by LazyFrame or LazyGroupBy


def step_of(frame: Any) -> Step:
    plan = frame.lgb if type(frame).__name__ == "LazyGroupBy" else frame._ldf
    step = steps.get(frame)
    if step is None or step.plan is not plan:
        is_table = hasattr(plan, "_node_name") and plan._node_name() == "DataFrameScan"  # not in Polars 1.34
        step = steps[frame] = Step("LazyFrame", TABLE if is_table else UNKNOWN, None, plan)
    return step


def upstream(roots: Iterable[Step]) -> list[Step]:
    """The steps of some queries, each after its inputs, and left inputs first."""
    ordered: list[Step] = []
    seen: set[Step] = set()
    pending = [(root, False) for root in roots][::-1]
    while pending:
        step, is_ready = pending.pop()
        if is_ready:
            ordered.append(step)
        elif step not in seen:
            seen.add(step)
            pending += [(step, True), *((parent, False) for parent in reversed(step.parents))]
    return ordered


def downstream(sources: Iterable[Step], ordered: Iterable[Step]) -> set[Step]:
    """`sources`, and those of `ordered` that are built on them."""
    found = set(sources)
    for step in ordered:
        if not found.isdisjoint(step.parents):
            found.add(step)
    return found
