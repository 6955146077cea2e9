"""Runs a program of the hunt, and compares the note with the planted line."""

import random
import warnings

import matplotlib.pyplot as plt

import tracer
from tests.adapters.matplotlib.drawing import WAYS, explained, named_lines
from tests.adapters.matplotlib.hunt.programs import generate

BAD = ("WRONG", "MISSING", "REPEATED")


def verdict_on(seed):
    """Needs a trace."""
    program, filename = generate(seed), f"/hunt/seed_{seed}.py"
    way = random.Random(seed).choice([way for way in WAYS if way != "tight_layout"])
    variables = {}
    try:
        with warnings.catch_warnings():
            for category in (UserWarning, RuntimeWarning):
                warnings.filterwarnings("ignore", category=category, module="(?!tracer)")
            exec(compile(program.source, filename, "exec"), variables)
            try:
                WAYS[way](variables["fig"])
            except Exception as error:
                return _judge(program, error, filename)
            return "no failure"
    finally:
        plt.close("all")


def _judge(program, error, filename):
    if explained(error) != [error]:
        return "REPEATED" if explained(error) else "MISSING"
    report = tracer.explain(error)
    lines = named_lines(report, filename)
    if report.certain:
        return "certain" if lines == {program.culprit} else "WRONG"
    if not program.is_seen:
        return "unseen, uncertain"
    return "candidates" if program.culprit in lines else "MISSING"
