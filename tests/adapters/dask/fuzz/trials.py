"""Runs the random Dask programs for `python -m tests.fuzz dask`."""

import linecache
import logging
import multiprocessing
import re
import shutil
import traceback
import warnings
from contextlib import ExitStack, contextmanager

import dask
from distributed import Client, LocalCluster

import tracer
from tests.fuzz.judge import Trial, lines_in

from . import columns
from .kinds import KINDS
from .programs import draw
from .surface import call_of, methods

SCHEDULERS = [*["sync", "threads"] * 3, "sync", "processes", "distributed", "distributed"]


@contextmanager
def trials(folder, scheduler=None, reach=False, start=None):
    """`scheduler` is a name or a client; by default they take turns. `reach` lists the unused methods.

    `start` is the kind of collection that all programs begin with, or `columns` for only those of that file.
    """
    reached = set()
    schedulers = SCHEDULERS if scheduler is None else [scheduler]
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        logging.disable(logging.CRITICAL)
        stack.callback(logging.disable, logging.NOTSET)
        if "processes" in schedulers:
            multiprocessing.set_forkserver_preload(["dask.dataframe", "dask.array", "dask.bag", "xarray"])
            stack.enter_context(dask.config.set({"multiprocessing.context": "forkserver"}))
        if "distributed" in schedulers:
            client = stack.enter_context(Client(stack.enter_context(_cluster()), set_as_default=False))
            schedulers = [client if each == "distributed" else each for each in schedulers]

        def trial_of(seed):
            shutil.rmtree(folder / str(seed - 1), ignore_errors=True)
            (folder / str(seed)).mkdir()
            return _trial(seed, schedulers[seed % len(schedulers)], folder / str(seed), reached, start)

        yield trial_of
    if reach:
        every = {str(method) for kind in KINDS for method in methods(kind) if not call_of(method).is_eager}
        print("Not reached:", *sorted(every - reached), sep="\n  ")
        print(f"Reached {len(every & reached)} of {len(every)} methods.")


def _cluster():
    return LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=100,
    )


def _trial(seed, scheduler, folder, reached, start):
    if start == "columns" or (start is None and seed % 7 == 0):
        program = columns.draw(seed)
    else:
        program = draw(seed, folder / "drawn", pickles=scheduler not in ("sync", "threads"), start=start)
    if program is None:
        return None
    source, planted = program.text()
    filename = f"<program {seed}>"
    with dask.config.set(scheduler=scheduler, num_workers=2):
        names = program.prepare(folder / "run")
        with tracer.trace():
            error = _error_of(source, filename, names)
    if error is None:
        return None  # the optimiser dropped the fault
    for step in program.steps:
        reached |= {str(step.method), *_functions_in(step.text)}

    def is_upstream(origin):
        return lines_in(origin, filename) == program.text(sought="upstream")[1]

    def false_detail(report):
        for heading, origin in report.related.items():
            if (
                program.fault
                and re.search(r"was (dropped|renamed|on both)", heading)
                and not is_upstream(origin)
            ):
                return f"No such step is under: {heading}"
        if program.is_damaged and report.details.get("file") not in (None, program.format.damaged):
            return f"The damaged file is {program.format.damaged}."
        return None

    def has_another_fault():
        with dask.config.set(scheduler=scheduler, num_workers=2):
            return _has_another_fault(program, error, folder)

    return Trial(
        source,
        error,
        lambda origin: lines_in(origin, filename) == planted,
        kind=program.fault or (scheduler if isinstance(scheduler, str) else "distributed"),
        is_upstream=is_upstream if program.fault else None,
        false_detail=false_detail,
        has_another_fault=has_another_fault,
    )


def _functions_in(text):
    """Sources and conversions reach functions too."""
    kinds = {"da": "array", "dd": "frame", "db": "bag", "xr": "data_array"}
    return [
        f"{kinds[module]}: {module}.{name}" for module, name in re.findall(r"\b(da|dd|db|xr)\.(\w+)\(", text)
    ]


def _has_another_fault(program, error, folder):
    """Does it fail in the same way without the planted step, or at all without the poison?"""
    if _raising_kernel_never_ran(program, error):
        return True
    if program.is_damaged:
        trials = [((), False)]
    elif program.fault and isinstance(error, IndexError):
        return True  # Dask's optimiser fails so when it projects all the inputs of a concat away
    elif program.fault:
        trials = [(["upstream"], False), (["fault"], False)]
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


def _raising_kernel_never_ran(program, error):
    """Dask may fail first by itself, as when its optimiser loses a declared dtype."""
    raises = any(step.role == "fault" and "boom" in step.text for step in program.steps)
    # Only the messages, since the traceback's source lines may name the kernel too.
    while raises and error is not None:
        if "boom" in str(error):
            return False
        error = error.__cause__ or error.__context__
    return raises


def _signature(error):
    return repr(error), [frame.name for frame in traceback.extract_tb(error.__traceback__)[-6:]]


def _error_of(source, filename, names):
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    try:
        exec(compile(source, filename, "exec"), names | {"x": None})
    except Exception as error:
        return error
    return None
