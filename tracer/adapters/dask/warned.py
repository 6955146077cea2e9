"""Which op a warning came from. In this process the core prints the note; for a worker's, this file does."""

from __future__ import annotations

import pickle
import sys
from contextlib import suppress
from types import FrameType
from typing import Any

from ... import BoundedTable, Origin, options
from . import cluster, tasks
from .blame import blame
from .ops import Index
from .shipped import TaskFacts, read_warning, shown_in

_MOST_TOLD = 512

_told: BoundedTable[tuple[Origin, ...], bool] = BoundedTable(_MOST_TOLD)


def shown_here(frame: FrameType, _: None) -> None:
    warning = shown_in(frame)["message"]
    if tasks.is_running() and isinstance(warning, Warning):
        facts = read_warning(frame, nested=True)
        if facts["keys"]:
            blame(warning, facts, tasks.indexes())


def cluster_warned(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    client: Any = variables["client"]()
    indexes = cluster.unfinished(client)
    if indexes:  # or the task is another client's
        _time, pickled = variables["event"]
        tell(pickle.loads(pickled), indexes)


def forget() -> None:
    global _told
    _told = BoundedTable(_MOST_TOLD)


def tell(facts: TaskFacts, indexes: list[Index]) -> None:
    """Once for each op, since every worker shows the warning anew."""
    if not indexes or not options().notes or sys.stderr is None:
        return
    report = blame(Warning(), facts, indexes)
    if report is None or not report.origins or _told.get(report.origins):
        return
    _told[report.origins] = True
    note = str(report).replace("\nThe failing operation", "\nThe operation that warned")
    with suppress(BrokenPipeError, ValueError):  # it is closed
        sys.stderr.write(f"A Dask worker showed a {facts['warning']}{note}\n")
