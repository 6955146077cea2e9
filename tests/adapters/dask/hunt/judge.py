"""Runs a drawn program under the tracer, and compares the report with what was planted."""

import linecache
import tempfile
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path

import dask

import tracer

from .programs import Program, draw

RIGHT = ("certain", "candidate")
MISLEADING = ("wrong line", "culprit not listed", "wrong file")


@dataclass
class Outcome:
    verdict: str  # one of the above, "no note", or "void" for a program without exactly one fault
    program: Program | None = None
    story: str = ""


def hunt(seed, scheduler):
    """`scheduler` is a name or a client."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        folder = Path(scratch)
        program = draw(seed, folder / "drawn", pickles=scheduler not in ("sync", "threads"))
        if program is None:
            return Outcome("void")
        with dask.config.set(scheduler=scheduler, num_workers=2):
            return _judge(program, folder)


def _judge(program, folder):
    source, culprit = program.text()
    filename = f"<program {program.seed}>"
    names = program.prepare(folder / "run")
    with tracer.trace():
        error = _error_of(source, filename, names)
    if error is None:
        return Outcome("void")  # the optimiser dropped the fault
    report = tracer.explain(error)
    verdict = _verdict(report, filename, culprit, program)
    story = f"seed {program.seed}, fault on line {culprit[-1]}: {error!r:.200}\n{source}{report}"
    if verdict not in RIGHT and _has_another_fault(program, error, folder):
        return Outcome("void")
    return Outcome(verdict, program, story)


def _verdict(report, filename, culprit, program):
    if report is None or not report.origins:
        return "no note"
    if program.is_damaged and report.details.get("file") not in (None, program.format.damaged):
        return "wrong file"
    paths = [
        [each.lineno for each in origin.frames() if each.filename == filename] for origin in report.origins
    ]
    if report.certain:
        return "certain" if paths == [culprit] else "wrong line"
    return "candidate" if culprit in paths else "culprit not listed"


def _has_another_fault(program, error, folder):
    """Does it fail in the same way without the planted step, or at all without the poison?"""
    if program.is_damaged:
        trials = [((), False)]
    elif any(step.role == "poison" for step in program.steps):
        trials = [(["poison"], False), (["fault"], True)]
    else:
        trials = [(["fault"], False)]
    for number, (without, must_be_alike) in enumerate(trials):
        names = program.prepare(folder / f"trial-{number}", is_healthy=True)
        other = _error_of(program.text(without)[0], "<trial>", names)
        if other is not None and (not must_be_alike or _signature(other) == _signature(error)):
            return True
    return False


def _signature(error):
    return repr(error), [frame.name for frame in traceback.extract_tb(error.__traceback__)[-6:]]


def _error_of(source, filename, names):
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    try:
        exec(compile(source, filename, "exec"), names | {"x": None})
    except Exception as error:
        return error
    return None
