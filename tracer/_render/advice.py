"""Advice on options, spelled for the place where the note is read."""

from __future__ import annotations

from enum import Enum

from . import cells


class StartedBy(Enum):
    """How a trace was started. Each value shows how its user would turn an option on."""

    CODE = "`tracer.trace({}=True)`"
    COMMAND_LINE = "`--{}`"
    ENVIRONMENT = "`TRACER_OPTIONS=--{}`"  # also under pytest, which has no flags for the options
    NOTEBOOK = "`%tracer last --{}`"

    def spell(self, option: str) -> str:
        return self.value.format(option)


def on_a_missing_origin(started_by: StartedBy | None) -> str:
    """`started_by` is None if the op failed while no trace was on."""
    if cells.shell() is not None:
        if started_by is None:
            return "To see the line that built it, run `%load_ext tracer`, and then the cell that builds it."
        return "If it was built before tracing started, run the cell that builds it again."
    if started_by is None:
        return (
            "To see the line that built it, run `python -m tracer run script.py`, "
            "or build it inside `with tracer.trace():`."
        )
    if started_by is StartedBy.CODE:
        return (
            "It was built before `tracer.trace()` started (`python -m tracer run` starts first), "
            "or by code that is not marked with `@tracer.builds`."
        )
    return "It was built before tracing started, or by code that is not marked with `@tracer.builds`."
