"""Runs the random Polars pipelines for `python -m tests.fuzz polars`."""

import re
import warnings
from contextlib import contextmanager

import polars as pl

import tracer
from tests.fuzz.judge import Trial, lines_in

from . import surface, world
from .programs import CALLER, MARK, STEP, UPSTREAM, UPSTREAM_FAULTS, Writer

FILENAME = "<pipeline>"
_ABOUT_ONE_COLUMN = ("missing column", *UPSTREAM_FAULTS)
# No other step of such a program does this to that column.
_ONLY_UPSTREAM = re.compile(r"was dropped|was renamed|^Column 'planted' (became|was made as)")


@contextmanager
def trials(folder, rerun=False, reach=False):
    """`reach` lists the public functions that no program used."""
    world.write_files(folder)
    writer, reached = Writer(folder), set()
    with warnings.catch_warnings(action="ignore"), tracer.trace(rerun=rerun):
        warnings.simplefilter("error", tracer.TracerWarning)
        yield lambda seed: _trial(seed, writer, reached)
    if reach:
        every = set(surface.builders().values())
        print("Not reached:", *sorted(every - reached))
        print(f"Reached {len(reached)} of the {len(every)} public functions that build ops.")


def _trial(seed, writer, reached):
    used = set()
    try:
        program = writer.program(seed)
        with surface.recording(FILENAME, used):
            sound = _build(program.sound, writer)
        _run(sound, program.engine, seed, writer)
        broken = _build(program.broken, writer)
    except (Exception, pl.exceptions.PanicException):
        return None  # its entries do not go together, or it fails as it is built
    try:
        _run(broken, program.engine, seed, writer)
    except (Exception, pl.exceptions.PanicException) as error:
        reached |= used
        return _failed(program, error)
    return None


def _failed(program, error):
    lines = program.broken.split("\n")
    marked = {number for number, line in enumerate(lines, 1) if line.endswith((MARK, CALLER))}

    def is_planted(origin):
        if set(lines_in(origin, FILENAME)) == marked:
            return True
        # A list may name the step in place of its many parts.
        return not tracer.explain(error).certain and lines[origin.location()[1] - 1].endswith(STEP)

    def is_upstream(origin):
        return lines[origin.location()[1] - 1].endswith(UPSTREAM)

    def false_detail(report):
        for heading, origin in report.related.items():
            if (
                program.kind in _ABOUT_ONE_COLUMN
                and _ONLY_UPSTREAM.search(heading)
                and not is_upstream(origin)
            ):
                return f"No such step is under: {heading}"
        return None

    trial = Trial(program.broken, error, is_planted, kind=program.kind, false_detail=false_detail)
    if UPSTREAM in program.broken:
        trial.is_upstream = is_upstream
    return trial


def _build(source, writer):
    names = dict(writer.names)
    exec(compile(source, FILENAME, "exec"), names)
    return names["lf"]


def _run(lf, engine, seed, writer):
    if seed % 8:
        lf.collect(engine=engine)
    else:
        lf.sink_parquet(writer.names["folder"] / "out.parquet", engine=engine)
