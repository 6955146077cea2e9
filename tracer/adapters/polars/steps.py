"""What is known of a lazy query. A step holds only what the plans built on it hold too."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ... import Origin
from .._kit import keep_with, kept_with

UNKNOWN = "unknown"  # the kind of a frame whose steps were not seen
TABLE = "lazy"  # and of one that holds data in memory
SQL = "sql"
FILTER = "_filter"
PROJECTIONS = frozenset(("select", "select_seq", "with_columns", "with_columns_seq"))
STACKING = ("concat", "union")
APPLYING = PROJECTIONS | {FILTER, "agg", "having"}  # these only apply expressions to one input


@dataclass(eq=False, slots=True)
class Step:
    name: str  # of the function that the program called
    kind: str  # of the function inside Polars that made the plan
    origin: Origin | None
    plan: Any  # a PyLazyFrame, or a PyLazyGroupBy
    parents: Sequence[Step] = ()
    expressions: Sequence[Any] = ()  # of PyExpr
    operands: Sequence[Any] = ()  # the objects that those were given as, which have origins
    functions: Sequence[Any] = ()  # the code of each function given to the step itself, or None
    words: Sequence[str] = ()  # its arguments that are text: columns, options, or a SQL statement
    paths: Sequence[str] = ()  # of the files that it scans
    may_be_remote: bool = (
        False  # to ask for its schema may send a request, or read a source that we cannot watch
    )
    renames_columns: bool = False  # a scan that does so after it has parsed them
    dialect: dict[str, Any] | None = None  # the arguments that say how a scan's CSV files are written

    @property
    def is_sink(self) -> bool:
        return "sink" in self.kind or "sink" in self.name or self.kind == "collect_all"

    @property
    def is_scan(self) -> bool:
        return not self.parents and self.kind not in (TABLE, UNKNOWN, SQL)

    @property
    def is_sql_on_files(self) -> bool:
        if self.kind != SQL:
            return False
        return not self.parents or bool(re.search(r"(?i)read_|(from|join)\s*'", " ".join(self.words)))

    @property
    def hides_steps(self) -> bool:
        return self.kind in (UNKNOWN, "pipe_with_schema")

    @property
    def is_grouping(self) -> bool:
        return type(self.plan).__name__ == "PyLazyGroupBy"

    @property
    def only_applies_expressions(self) -> bool:
        return self.kind in APPLYING

    @property
    def frame_plan(self) -> Any:
        """For a grouping, that of its keys alone."""
        if self.is_grouping:
            return self.plan.agg([])
        return self.plan


UNSEEN_TABLE = Step("a SQL table", UNKNOWN, None, None)


def step_of(frame: Any) -> Step:
    """A step is kept with the LazyFrame or LazyGroupBy that it made."""
    try:
        plan = frame._ldf
    except AttributeError:
        plan = frame.lgb
    step: Step | None = kept_with(frame)
    if step is None or step.plan is not plan:
        step = Step("LazyFrame", UNKNOWN, None, plan)
        keep_with(frame, step)
        if hasattr(plan, "_node_name") and plan._node_name() == "DataFrameScan":  # not in Polars 1.34
            step.kind = TABLE
    return step


def frames_read_by(step: Step) -> Sequence[Step]:
    """Its inputs, or for an aggregation the frame that was grouped."""
    inputs = step.parents
    while len(inputs) == 1 and inputs[0].is_grouping:
        inputs = inputs[0].parents
    return inputs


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
