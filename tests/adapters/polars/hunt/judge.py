"""Runs the hunt's programs, and compares each report with the planted fault."""

import warnings
from collections import Counter
from dataclasses import dataclass

import polars as pl

import tracer

from . import surface, world
from .programs import CALLER, MARK, STEP, Program, Writer

FILENAME = "<pipeline>"
BAD = ("wrong", "lacks the culprit")
JUDGED = ("certain", "candidates", "candidates, by its step", "no note", *BAD)


@dataclass
class Result:
    seed: int
    program: Program
    verdict: str
    error: BaseException | None = None


class Hunt:
    def __init__(self, folder, *, rerun=False):
        world.write_files(folder)
        self.writer = Writer(folder)
        self.rerun = rerun
        self.reached = set()
        self.results = []

    def run(self, count, first_seed=0):
        """Until that many programs have failed as they were collected."""
        seed = first_seed
        with warnings.catch_warnings(), tracer.trace(rerun=self.rerun):
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", tracer.TracerWarning)
            while count:
                try:
                    result = self._result(seed)
                except pl.exceptions.PanicException:  # while an entry was tried out
                    result = Result(seed, None, "is unsound")
                self.results.append(result)
                count -= result.verdict in JUDGED
                seed += 1
        return Counter(result.verdict for result in self.results)

    def _result(self, seed):
        program = self.writer.program(seed)
        reached = set()
        try:
            with surface.recording(FILENAME, reached):
                lf = self._build(program.sound)
            self._run(lf, program.engine, seed)
        except Exception:
            return Result(seed, program, "is unsound")  # its entries do not go together
        try:
            lf = self._build(program.broken)
        except Exception:
            return Result(seed, program, "fails as it is built")
        try:
            self._run(lf, program.engine, seed)
        except (Exception, pl.exceptions.PanicException) as error:
            self.reached |= reached
            return Result(seed, program, verdict_on(error, program.broken), error.with_traceback(None))
        return Result(seed, program, "does not fail")

    def _run(self, lf, engine, seed):
        if seed % 8:
            lf.collect(engine=engine)
        else:
            lf.sink_parquet(self.writer.names["folder"] / "out.parquet", engine=engine)

    def _build(self, source):
        names = dict(self.writer.names)
        exec(compile(source, FILENAME, "exec"), names)
        return names["lf"]


def verdict_on(error, source):
    report = tracer.explain(error)
    if report is None:
        return "no note"
    marked = {number for number, line in enumerate(source.split("\n"), 1) if line.endswith((MARK, CALLER))}
    is_right = [lines_in(origin) == marked for origin in report.origins]
    if report.certain:
        return "certain" if all(is_right) else "wrong"
    if any(is_right):
        return "candidates"
    lines = source.split("\n")
    if any(lines[origin.location()[1] - 1].endswith(STEP) for origin in report.origins):
        return "candidates, by its step"  # the parts were too many for a list
    return "lacks the culprit"


def lines_in(origin):
    return {frame.lineno for frame in origin.frames() if frame.filename == FILENAME}
