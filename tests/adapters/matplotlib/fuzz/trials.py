"""Draws the random figures for `python -m tests.fuzz matplotlib`."""

import random
import warnings
from contextlib import contextmanager

import matplotlib
import matplotlib.pyplot as plt

import tracer
from tests.adapters.matplotlib.drawing import WAYS, explained
from tests.fuzz.judge import Trial, lines_in

from .programs import generate


@contextmanager
def trials(folder):
    matplotlib.use("agg")
    with tracer.trace(), warnings.catch_warnings():
        for category in (UserWarning, RuntimeWarning):
            warnings.filterwarnings("ignore", category=category, module="(?!tracer)")
        yield _trial


def _trial(seed):
    program, filename = generate(seed), f"/fuzz/seed_{seed}.py"
    way = random.Random(seed).choice([way for way in WAYS if way != "tight_layout"])
    error = _error_of(compile(program.source, filename, "exec"), WAYS[way])
    if error is None:
        return None
    return Trial(
        program.source,
        error,
        lambda origin: lines_in(origin, filename)[-1:] == [program.faulty_line],
        kind=program.kind,
        is_observable=program.is_seen,
        false_detail=lambda _: None if explained(error) == [error] else "Its cause has a note too.",
    )


def _error_of(code, draw):
    variables = {}
    try:
        exec(code, variables)
        try:
            draw(variables["fig"])
        except Exception as error:
            return error
        return None
    finally:
        plt.close("all")
