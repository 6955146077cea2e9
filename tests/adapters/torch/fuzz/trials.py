"""Trains the random models for `python -m tests.fuzz torch`. An untraced run says whether the fault took."""

import re
import runpy
from contextlib import contextmanager

import torch

import tracer
from tests.fuzz.judge import Trial

from .programs import program


@contextmanager
def trials(folder):
    yield lambda seed: _trial(seed, folder)


def _trial(seed, folder):
    plant = ("nan", "write", "nan", "write", "nothing")[seed % 5]
    source, module = program(seed, plant)
    path = folder / f"model_{seed}.py"
    path.write_text(source)
    train = runpy.run_path(str(path))["train"]
    plain = _outcome_of(train)
    with tracer.trace(check_nan_inf=plant != "write" or seed % 4 == 0):
        traced = _outcome_of(train)
    if isinstance(plain, list) and all(each.isfinite().all() for each in plain):
        is_equal = isinstance(traced, list) and all(map(torch.equal, plain, traced))
        assert is_equal, f"tracing changed the healthy run of seed {seed}"
        return None
    if plant == "nothing" or isinstance(plain, list) != (plant == "nan"):
        return None
    if plant == "write" and "modified by an inplace" not in str(plain):
        return None

    def mark_at(origin):
        return source.splitlines()[origin.location()[1] - 1].rpartition("# ")[2]

    def false_detail(report):
        if not report.certain:
            return None
        if not re.match(rf"{module}\b", report.details.get("module", "")):
            return f"The module is {module}."
        for heading, origin in report.related.items():
            is_sure = " may " not in heading and "became" not in heading
            marks = ["ALSO", "FAULT"]
            if "inplace=True" in heading:
                marks = ["LAYER"] if "self.in_place(t)" in source else []
            if is_sure and mark_at(origin) not in marks:
                return f"This place is wrong: {heading}"
        return None

    error = traced if isinstance(traced, Exception) else None
    return Trial(source, error, lambda origin: mark_at(origin) == "FAULT", plant, false_detail=false_detail)


def _outcome_of(train):
    try:
        return train()
    except (RuntimeError, FloatingPointError) as error:
        return error
