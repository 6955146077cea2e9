"""Plants one fault in each of many programs, and says how the reports did and what was never reached.

python -m tests.adapters.dask.hunt [PROGRAMS [FIRST_SEED]]
"""

import itertools
import logging
import multiprocessing
import re
import sys
import warnings
from collections import Counter

import dask
from distributed import Client, LocalCluster

from tracer import _faults

from .judge import MISLEADING, RIGHT, hunt
from .kinds import KINDS
from .surface import call_of, methods

LEAST_REACH = 0.8
PROGRESS_EVERY = 50  # programs
SCHEDULERS = [*["sync", "threads"] * 3, "sync", "processes", "distributed", "distributed"]


def main(count=2000, first_seed=0):
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    multiprocessing.set_forkserver_preload(["dask.dataframe", "dask.array", "dask.bag", "xarray"])
    dask.config.set({"multiprocessing.context": "forkserver"})
    by_scheduler, verdicts, reached, planted = Counter(), Counter(), set(), set()
    for scheduler, outcome in _outcomes(first_seed):
        by_scheduler[scheduler, outcome.verdict] += 1
        if outcome.verdict == "void":
            continue
        verdicts[outcome.verdict] += 1
        if outcome.verdict not in RIGHT:
            print(f"\n== {outcome.verdict} on {scheduler}, {outcome.story}", flush=True)
        for step in outcome.program.steps:
            reached |= {str(step.method), *_functions_in(step.text)}
            if step.role == "fault":
                planted.add(str(step.method))
        if verdicts.total() % PROGRESS_EVERY == 0:
            print(f"-- up to seed {outcome.program.seed}: {dict(verdicts)}", flush=True)
        if verdicts.total() == count:
            break
    for (scheduler, verdict), number in sorted(by_scheduler.items()):
        print(f"{scheduler:12} {verdict:20} {number}")
    reach = _report_reach(reached, planted)
    print("The tracer's own warnings:", sorted(_faults.said))
    return any(verdict in MISLEADING for verdict in verdicts) or bool(_faults.said) or reach < LEAST_REACH


def _outcomes(first_seed):
    with _cluster() as cluster, Client(cluster, set_as_default=False) as client:
        for seed in itertools.count(first_seed):
            name = SCHEDULERS[seed % len(SCHEDULERS)]
            yield name, hunt(seed, client if name == "distributed" else name)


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


def _functions_in(text):
    """Sources and conversions reach functions too."""
    kinds = {"da": "array", "dd": "frame", "db": "bag", "xr": "data_array"}
    return [
        f"{kinds[module]}: {module}.{name}" for module, name in re.findall(r"\b(da|dd|db|xr)\.(\w+)\(", text)
    ]


def _report_reach(reached, planted):
    every = {str(method) for kind in KINDS for method in methods(kind) if not call_of(method).is_eager}
    print("Not reached:", *sorted(every - reached), sep="\n  ")
    for kind in KINDS:
        own = {name for name in every if name.startswith(f"{kind}:")}
        print(f"{kind:12} reached {len(own & reached)} of {len(own)}, and failed in {len(own & planted)}")
    print(f"{'all':12} reached {len(every & reached)} of {len(every)}, and failed in {len(every & planted)}")
    return len(every & reached) / len(every)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
