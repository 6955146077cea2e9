"""A query that has failed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .parts import Op, Part, parts_of
from .snapshots import Snapshot, snapshot_of
from .steps import Step, upstream


class Query:
    def __init__(self, roots: Sequence[Step], engine: str, optimizations: Any, *, runs_data: bool) -> None:
        self.steps = upstream(roots)
        self.engine = engine
        self.optimizations = optimizations
        self.runs_data = runs_data  # and not only its plan was asked for
        self.snapshots: dict[Step, Snapshot] = {}
        self._parts: dict[Step, list[Part]] = {}

    def take_snapshots(self) -> None:
        self.snapshots = {step: snapshot_of(step.paths) for step in self.steps if step.paths}

    def parts(self, step: Step) -> list[Part]:
        if step not in self._parts:
            self._parts[step] = parts_of(step)
        return self._parts[step]

    def ops(self) -> list[Op]:
        """Everything in it, each after its inputs."""
        found: list[Op] = []
        for step in self.steps:
            found += [*self.parts(step), step]
        return found
