"""Runs other projects' tests untraced and traced with default options, and compares the outcomes.

    python -m tests.conformance [--quick] [cpython] [dask] [anyio] [trio] [tornado] [joblib] [django] [celery]

No outcome may differ, and the tracer may report no fault. Tests that look up or reach another host are
left out. Where a wheel has no tests, pip fetches the source of the installed version.

Some of these tests are timed, and fail now and then on a busy machine, traced or not. So `--quick`, which CI
runs, shows every difference but counts only those that a second run repeats.
"""

import argparse
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree


@dataclass
class Suite:
    command: list[str]  # up to the name of the results file
    quick: str
    whole: str
    sdist: str | None = None  # the distribution whose source holds the tests


def pytest_with(*options):
    return ["-m", "pytest", "-q", "-p", "no:cacheprovider", *options, "--junit-xml"]


def each(pattern, names):
    return " ".join(pattern.format(name) for name in names.split())


SUITES = {
    "cpython": Suite(
        ["-m", "test", "--junit-xml"],
        quick="test_asyncio.test_taskgroups test_asyncio.test_futures test_asyncio.test_runners",
        whole="test_asyncio test_concurrent_futures test_threading",
    ),
    "dask": Suite(
        pytest_with("-m", "not network and not slow and not gpu"),
        quick="--pyargs dask.tests.test_delayed dask.tests.test_local dask.tests.test_threaded",
        whole="""--pyargs dask.tests.test_delayed dask.tests.test_local dask.tests.test_threaded
        dask.tests.test_base
        dask.tests.test_multiprocessing dask.tests.test_highgraph dask.tests.test_graph_manipulation
        dask.tests.test_traceback dask.tests.test_tokenize dask.tests.test_task_spec
        dask.array.tests.test_array_core dask.array.tests.test_optimization dask.array.tests.test_atop
        dask.array.tests.test_slicing dask.array.tests.test_xarray dask.bag.tests.test_bag
        dask.dataframe.dask_expr.tests.test_collection dask.dataframe.dask_expr.tests.test_merge
        dask.dataframe.dask_expr.tests.test_fusion dask.dataframe.dask_expr.tests.test_shuffle""",
    ),
    "anyio": Suite(
        pytest_with("-m", "not network"),
        quick=each("tests/test_{}.py", "from_thread futures to_thread"),
        whole=each(
            "tests/test_{}.py",
            """concurrency_utils contextmanagers debugging eventloop fileio from_thread functools futures
            lowlevel signals subprocesses synchronization taskgroups to_process to_thread""",
        )
        + " tests/streams/test_memory.py",
        sdist="anyio",
    ),
    "trio": Suite(
        pytest_with("-p", "trio._tests.pytest_plugin", "--skip-optional-imports", "--pyargs"),
        quick="trio._core._tests.test_run trio._tests.test_threads",
        whole="trio._core._tests "
        + each(
            "trio._tests.test_{}",
            "channel contextvars file_io path signals subprocess sync threads timeouts tracing util",
        ),
    ),
    "tornado": Suite(
        # test_gc allows a full collection 0.2 seconds, which a busy machine exceeds, traced or not.
        pytest_with("-k", "not test_gc or test_gc_", "--log-disable=tornado.access", "--pyargs"),
        quick=each("tornado.test.{}_test", "concurrent gen locks queues"),
        whole=each(
            "tornado.test.{}_test",
            """asyncio circlerefs concurrent gen http1connection ioloop locks process queues tcpserver testing
            wsgi""",
        ),
    ),
    "joblib": Suite(
        pytest_with("--pyargs"),
        # No failures on the multiprocessing backend. Traced or not, `Pool.terminate` can hang there:
        # it may kill a worker that holds the lock of the results.
        quick=each(
            "joblib.test.test_parallel::test_{}",
            """dispatch_one_job exception_dispatch nested_exception_dispatch[threading]
            error_in_task_iterator[threading] error_in_task_iterator[sequential]
            error_in_task_iterator[loky]""",
        ),
        whole=each("joblib.test.test_{}", "config memmapping memory memory_async parallel"),
    ),
    "django": Suite(
        [str(Path(__file__).with_name("django_runner.py"))],
        quick="transaction_hooks tasks.test_immediate_backend queryset_pickle async.test_async_queryset",
        whole="""aggregation annotations async basic custom_managers defer delete expressions extra_regress
        generic_views get_object_or_404 lookup model_forms pagination prefetch_related queries queryset_pickle
        raw_query select_related tasks test_utils transaction_hooks transactions update""",
        sdist="django",
    ),
    "celery": Suite(
        # These use the broker and the backend in memory. Those of the other backends look for servers.
        pytest_with(),
        quick=each("t/unit/tasks/test_{}.py", "trace result"),
        whole=each(
            "t/unit/{}.py",
            """tasks/test_canvas tasks/test_chord tasks/test_context tasks/test_result tasks/test_tasks
            tasks/test_trace app/test_amqp app/test_beat app/test_builtins app/test_exceptions app/test_trace
            worker/test_consumer worker/test_request worker/test_strategy concurrency/test_solo
            concurrency/test_thread contrib/test_worker utils/test_serialization""",
        ),
        sdist="celery",
    ),
}
_TESTS = ("tests", "t")  # the folders of a source distribution that hold them
SECONDS_TO_A_HANG = 1200
FAULT = "a fault of the tracer"
MODES = {"untraced": "", "traced": "-m tracer run"}


def fetch_source(name, folder):
    """Unpacks the tests and top-level files of the version that is installed, and returns its top folder."""
    download = ["-m", "pip", "download", "-q", "--no-deps", "--no-binary", name, "--dest", folder]
    subprocess.run([sys.executable, *download, f"{name}=={version(name)}"], check=True)
    (archive,) = folder.glob("*.tar.gz")
    with tarfile.open(archive) as source:
        # The package itself is installed, and Django's has thousands of files.
        wanted = [each for each in source if each.name.count("/") < 2 or each.name.split("/")[1] in _TESTS]
        source.extractall(folder, [member for member in wanted if member.isfile()], filter="data")
    return folder / archive.name.removesuffix(".tar.gz")


def outcomes(words, tests, folder):
    results = folder / "results.xml"
    command = [sys.executable, *words, results, *tests.split()]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=SECONDS_TO_A_HANG
    )
    output = done.stdout + done.stderr
    if not results.exists():
        raise RuntimeError(f"{' '.join(words)} left no results; its output ends:\n{output[-2000:]}")
    found = {}
    for case in ElementTree.parse(results).iter("testcase"):
        marks = sorted({child.tag for child in case} & {"failure", "error", "skipped"})
        found[f"{case.get('classname', '')} {case.get('name')}".strip()] = " ".join(marks) or "passed"
    faults = [line for line in output.splitlines() if "TracerWarning" in line]
    return found | dict.fromkeys(faults, FAULT)


def outcomes_by_mode(suite, tests):
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(MODES)) as pool:
        source = Path(scratch, "source")
        source.mkdir()
        if suite.sdist:
            source = fetch_source(suite.sdist, source)
        runs = {}
        for mode, prefix in MODES.items():
            folder = shutil.copytree(source, Path(scratch, mode.replace(" ", "-")))
            words = [*prefix.split(), *suite.command]
            runs[mode] = pool.submit(outcomes, words, tests, folder)
        return {mode: run.result() for mode, run in runs.items()}


def differing(runs):
    untraced, traced = runs["untraced"], runs["traced"]
    return {test for test in untraced | traced if untraced.get(test) != traced.get(test)}


def lasting(runs, run_again):
    """The differences that are in a second run of both modes too. A fault of the tracer needs only one."""
    found = differing(runs)
    if not found:
        return found
    again = run_again()
    faults = {test for each in (runs, again) for test, outcome in each["traced"].items() if outcome == FAULT}
    return faults | (found & differing(again))


def count_differences(name, is_quick):
    suite, started = SUITES[name], time.monotonic()
    run = partial(outcomes_by_mode, suite, suite.quick if is_quick else suite.whole)
    runs = run()
    untraced, traced = runs["untraced"], runs["traced"]
    passing = sum(outcome == "passed" for outcome in untraced.values())
    seconds = time.monotonic() - started
    print(f"{name}: {len(untraced)} tests, of which {passing} pass untraced ({seconds:.0f} s)", flush=True)
    counted = lasting(runs, run) if is_quick else differing(runs)
    for test in sorted(counted | differing(runs)):
        remark = "" if test in counted else " (not in a second run)"
        print(f"  {test}: {untraced.get(test)} -> {traced.get(test)}{remark}", flush=True)
    return len(counted) + (passing == 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", default=list(SUITES))
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    # A background job ignores SIGINT, as would its children, and the tests of Ctrl-C would then hang.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    differences = sum(count_differences(name, options.quick) for name in options.suites)
    print(f"{differences} differences")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
