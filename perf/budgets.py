"""Counts instructions under valgrind, and exits with 1 if a budget is broken."""

from __future__ import annotations

import argparse
import ctypes
import gc
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import tracer

from .common import Work, choose, print_table, print_versions
from .ops import MARGIN, WORKLOADS

_STEADY = {
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
}
_VALGRIND = ["valgrind", "--quiet", "--vgdb=no"]


@dataclass(frozen=True)
class Process:
    """A budget for a whole process, against another. Each is given by its arguments to Python."""

    what: str
    limit: float
    needs: tuple[str, ...]
    traced: list[str]
    baseline: list[str]


# It leaves by os._exit, since the interpreter's clean-up would only water the ratio down.
_IMPORTS = "import os, pandas, sqlalchemy.orm, matplotlib.pyplot, fastapi; os._exit(0)"
_EMPTY_SCRIPT = str(Path(__file__).with_name("__init__.py"))
PROCESSES = {
    "imports": Process(
        "Importing pandas, SQLAlchemy, matplotlib and FastAPI",
        limit=1.03,
        needs=("pandas", "sqlalchemy", "matplotlib", "fastapi"),
        traced=["-c", f"import tracer; tracer.trace().start(); {_IMPORTS}"],
        baseline=["-c", f"import tracer; tracer.trace(); {_IMPORTS}"],
    ),
    "start": Process(
        "An empty script, against `coverage run`",
        limit=1.00,
        needs=("coverage",),
        traced=["-m", "tracer", "run", _EMPTY_SCRIPT],
        baseline=["-m", "coverage", "run", _EMPTY_SCRIPT],
    ),
}


@dataclass(frozen=True)
class Count:
    """Instructions for one op, or for a whole process."""

    name: str
    what: str
    baseline: float
    traced: float
    limit: float
    margin: float

    @property
    def holds(self) -> bool:
        return self.traced / self.baseline <= self.limit + self.margin

    def row(self) -> list[str]:
        limit = f"{self.limit:.2f}"
        if not self.holds:
            limit += ": **broken**"
        return [
            f"`{self.name}`",
            self.what,
            f"{self.baseline:,.0f}",
            f"{self.traced / self.baseline:.3f}",
            limit,
        ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m perf.budgets", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="count only these workloads")
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="keep the profiles in this folder")
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        _run_under_callgrind(options.names, options.worker)
        return 0

    needs = {name: each.needs for name, each in (WORKLOADS | PROCESSES).items()}
    names = choose(parser, options.names, needs)
    if not shutil.which("valgrind") or not shutil.which("cc"):
        parser.error("counting needs valgrind with its headers, and a C compiler")
    print_versions()
    with tempfile.TemporaryDirectory() as folder:
        counts = _count(names, Path(folder))
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            for profile in Path(folder).glob("*.profile"):
                shutil.copy(profile, options.keep)

    print_table(["Name", "One op", "Instructions untraced", "Ratio", "Limit"], map(Count.row, counts))
    broken = [count.name for count in counts if not count.holds]
    if broken:
        print(f"\nBroken budgets: {', '.join(broken)}", file=sys.stderr)
        return 1
    return 0


def _count(names: list[str], folder: Path) -> list[Count]:
    source = Path(__file__).with_name("counter.c")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", folder / "counter.so"], check=True)

    # Imports are most of the time under valgrind, so the workloads of one engine share a process.
    by_engine = defaultdict(list)
    for name in names:
        if name in WORKLOADS:
            by_engine[(name,) if WORKLOADS[name].is_lasting else WORKLOADS[name].needs].append(name)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [pool.submit(_profile_processes, name, folder) for name in names if name in PROCESSES]
        jobs += [pool.submit(_profile_workloads, group, folder) for group in by_engine.values()]
        for job in jobs:
            job.result()
    return [_read_count(name, folder) for name in names]


def _profile_processes(name: str, folder: Path) -> None:
    """Cachegrind counts a whole process several times as fast as callgrind does."""
    environment = os.environ | _STEADY | {"COVERAGE_FILE": str(folder / "coverage")}
    for side, arguments in [("baseline", PROCESSES[name].baseline), ("traced", PROCESSES[name].traced)]:
        command = [sys.executable, *arguments]
        subprocess.run(command, env=environment, check=True)  # fills the caches of bytecode and fonts
        tool = [
            "--tool=cachegrind",
            "--cache-sim=no",
            f"--cachegrind-out-file={folder}/{name}-{side}.profile",
        ]
        log = f"--log-file={folder}/{name}.log"  # it warns of caches that it was told not to simulate
        subprocess.run([*_VALGRIND, *tool, log, *command], env=environment, check=True)


def _profile_workloads(names: list[str], folder: Path) -> None:
    tool = ["--tool=callgrind", "--instr-atstart=no", f"--callgrind-out-file={folder}/{names[0]}.dump"]
    command = [sys.executable, "-m", "perf.budgets", f"--worker={folder}", *names]
    subprocess.run([*_VALGRIND, *tool, *command], env=os.environ | _STEADY, check=True)
    for dump in folder.glob(f"{names[0]}.dump.*"):
        dump.rename(folder / f"{_field(dump, 'desc: Trigger: Client Request')}.profile")


def _run_under_callgrind(names: list[str], folder: Path) -> None:
    counter = ctypes.PyDLL(str(folder / "counter.so"))

    def count(work: Work, label: str) -> None:
        work()
        work()  # by now the interpreter has specialised the code, and caches are full
        gc.collect()
        counter.start_counting()
        work()
        counter.stop_counting(label.encode())

    for name in names:
        workload = WORKLOADS[name]
        work = workload.prepare()
        if not workload.is_lasting:
            with tracer.trace(**workload.options):
                work()  # loads the adapters, so that the garbage collector sees the same heap on both sides
        count(work, f"{name}-baseline")
        with tracer.trace(**workload.options):
            count(work, f"{name}-traced")


def _read_count(name: str, folder: Path) -> Count:
    profiles = [folder / f"{name}-{side}.profile" for side in ("baseline", "traced")]
    if name in PROCESSES:
        baseline, traced = (int(_field(profile, "summary")) for profile in profiles)
        return Count(name, PROCESSES[name].what, baseline, traced, PROCESSES[name].limit, MARGIN)
    baseline, traced = (int(_field(profile, "totals")) for profile in profiles)
    each = WORKLOADS[name]
    return Count(name, each.op, baseline / each.ops, traced / each.ops, each.limit, each.margin)


def _field(profile: Path, key: str) -> str:
    found = re.search(f"^{key}: (.+)$", profile.read_text(errors="replace"), re.MULTILINE)
    if found is None:
        raise ValueError(f"valgrind wrote no {key!r} line in {profile.name}")
    return found[1]


if __name__ == "__main__":
    sys.exit(main())
