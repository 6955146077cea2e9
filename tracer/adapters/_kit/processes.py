"""The warning for a server that does its work in new processes, which are traced only on request."""

from __future__ import annotations

from ... import Probe
from ..._faults import warn_once
from ..._render.advice import StartedBy
from ..._render.settings import in_force, is_switched_on


def warns_of_new_processes(target: str, server: str, reruns_the_program: bool = False) -> Probe:
    """`target` starts such a process. One that reruns the program also starts the traces in its code."""

    def warn_unless_traced(*_: object) -> None:
        if is_switched_on() or (reruns_the_program and in_force().started_by is StartedBy.CODE):
            return
        warn_once(
            f"{server} serves from new processes, which this trace does not cover; "
            "use `python -m tracer run --subprocesses`, or start a trace in the application's module"
        )

    return Probe(target, on_start=warn_unless_traced)
