"""Runs other projects' tests untraced, traced without notes, and traced, and compares the outcomes.

    python -m tests.conformance [--quick] [cpython] [dask]

No outcome may differ, and the tracer may report no fault.
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

CPYTHON = ["-m", "test", "--junit-xml"]
DASK = [
    "-m",
    "pytest",
    "-q",
    "-p",
    "no:cacheprovider",
    "-m",
    "not network and not slow and not gpu",
    "--junit-xml",
]

# The command up to the name of the results file, the quick part, and the whole.
SUITES = {
    "cpython": (
        CPYTHON,
        "test_asyncio.test_taskgroups test_asyncio.test_futures test_asyncio.test_runners",
        "test_asyncio test_concurrent_futures test_threading",
    ),
    "dask": (
        DASK,
        "--pyargs dask.tests.test_delayed dask.tests.test_local dask.tests.test_threaded",
        """--pyargs dask.tests.test_delayed dask.tests.test_local dask.tests.test_threaded
        dask.tests.test_base
        dask.tests.test_multiprocessing dask.tests.test_highgraph dask.tests.test_graph_manipulation
        dask.tests.test_traceback dask.tests.test_tokenize dask.tests.test_task_spec
        dask.array.tests.test_array_core dask.array.tests.test_optimization dask.array.tests.test_atop
        dask.array.tests.test_slicing dask.array.tests.test_xarray dask.bag.tests.test_bag
        dask.dataframe.dask_expr.tests.test_collection dask.dataframe.dask_expr.tests.test_merge
        dask.dataframe.dask_expr.tests.test_fusion dask.dataframe.dask_expr.tests.test_shuffle""",
    ),
}
MODES = {"untraced": [], "no notes": ["-m", "tracer", "run", "--no-notes"], "notes": ["-m", "tracer", "run"]}


def outcomes(prefix, command, tests):
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.xml")
        words = [sys.executable, *prefix, *command, str(results), *tests.split()]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace")
        found = {}
        for case in ElementTree.parse(results).iter("testcase"):
            marks = sorted({child.tag for child in case} & {"failure", "error", "skipped"})
            found[f"{case.get('classname', '')} {case.get('name')}".strip()] = " ".join(marks) or "passed"
    faults = [line for line in (done.stdout + done.stderr).splitlines() if "TracerWarning" in line]
    return found | dict.fromkeys(faults, "a fault of the tracer")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", default=list(SUITES))
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    differences = 0
    for suite in options.suites:
        command, quick, whole = SUITES[suite]
        with ThreadPoolExecutor(len(MODES)) as pool:
            tests = quick if options.quick else whole
            runs = {mode: pool.submit(outcomes, prefix, command, tests) for mode, prefix in MODES.items()}
        expected = runs.pop("untraced").result()
        passing = sum(outcome == "passed" for outcome in expected.values())
        print(f"{suite}: {len(expected)} tests, of which {passing} pass untraced")
        differences += not passing
        for mode, run in runs.items():
            found = run.result()
            for test in sorted(expected | found):
                if expected.get(test) != found.get(test):
                    differences += 1
                    print(f"  {mode}: {test}: {expected.get(test)} -> {found.get(test)}", flush=True)
    print(f"{differences} differences")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
