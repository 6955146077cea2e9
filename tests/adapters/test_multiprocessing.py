"""A Process under each start method, a Queue's items, and a Pool's timeouts."""

import multiprocessing
import pickle
import queue
import re
import threading
import weakref

import pytest

import tracer
from tests.support import blamed_line, caught, lines_of, run_python, write_source

METHODS = multiprocessing.get_all_start_methods()
NESTED = """
import multiprocessing, sys
context = multiprocessing.get_context(sys.argv[1])

class Child(context.Process):
    def run(self):
        raise KeyError("inner")

def parent():
    child = Child()
    child.start()
    child.join()
    raise KeyError("outer")

if __name__ == "__main__":
    healthy = context.Process(target=int)
    failing = context.Process(target=parent)
    for process in (healthy, failing):
        process.start()
        process.join()
        print(process.exitcode)
"""
LOOKS_AROUND = """
import multiprocessing, os, pickle, sys

def look():
    process = multiprocessing.current_process()
    print(sorted(vars(process)), sorted(process._config), sys.path, sys.argv, sorted(os.environ))

def is_traced():
    return any(map(sys.monitoring.get_tool, range(6)))

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    process = context.Process(target=look)
    process.start()
    process.join()
    with context.Pool(1) as pool:
        print(pool.apply(is_traced))
"""


@pytest.mark.parametrize("flag", ["--context=0", "--subprocesses", "--notes=attached"])
@pytest.mark.parametrize("method", METHODS)
def test_a_process_has_its_origin(tmp_path, method, flag):
    script = write_source(tmp_path / "main.py", NESTED)
    done = run_python("-m", "tracer", "run", flag, script, method)
    assert done.stdout.split() == ["0", "1"]
    _, *notes = re.split(r"The failing operation, the process \w+, was built here:", done.stderr)
    inner, outer = (re.findall(r"(?m)^    (\w.*)", note.partition("\nProcess ")[0]) for note in notes)
    assert outer == ["failing = context.Process(target=parent)"]
    assert inner == [*outer, "child = Child()"]


def test_a_spawned_process_has_its_parents_options(tmp_path):
    script = write_source(tmp_path / "main.py", NESTED)
    done = run_python("-m", "tracer", "run", "--no-notes", "--report=reports", script, "spawn", cwd=tmp_path)
    assert "here:" not in done.stderr
    assert (tmp_path / "reports").read_text().count('"label": "the process ') == 2


@pytest.mark.parametrize("method", sorted({*METHODS} - {"fork"}))
def test_a_child_is_as_it_would_be_and_a_pools_workers_stay_untraced(tmp_path, method):
    script = write_source(tmp_path / "main.py", LOOKS_AROUND)
    done = run_python("-m", "tracer", "run", script, method)
    assert done.stderr == "" and done.stdout.endswith("False\n")
    assert done.stdout == run_python(script, method).stdout


def test_a_child_that_cannot_load_the_tracer_runs_as_before(traced):
    from tracer.adapters.multiprocessing.processes import _Parcel

    unpickle = "import pickle, sys; sys.modules['_op_tracer'] = None; print(pickle.loads({!r}))"
    done = run_python("-c", unpickle.format(pickle.dumps(_Parcel(tracer.capture()))))
    assert (done.stdout, done.stderr) == ("None\n", "")


class Gate:
    """Holds up the feeder thread, so that the items behind it wait in the queue's buffer."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __reduce__(self):
        self.reached.set()
        self.opened.wait(20)
        return int, ()


@pytest.fixture
def reports():
    seen = queue.SimpleQueue()
    with tracer.trace(on_report=lambda error, report: seen.put(report)):
        yield seen


@pytest.fixture(params=["Queue", "JoinableQueue"])
def items(request, reports):
    return getattr(multiprocessing.get_context("spawn"), request.param)(3)


def finish(items, gate):
    gate.opened.set()
    items.close()
    items.join_thread()


def last_lines(report):
    return [lines_of(origin)[-1] for origin in report.origins]


def test_an_item_that_cannot_be_pickled_names_its_put(items, reports):
    gate = Gate()
    items.put(gate)
    items.put({"guard": threading.Lock()})
    items.put({"after": 1})
    finish(items, gate)
    assert last_lines(reports.get(timeout=20)) == ['items.put({"guard": threading.Lock()})']


def test_an_earlier_put_of_the_same_object_is_not_blamed(items, reports):
    item = []
    items.put(item)
    items.get(timeout=20)
    gate = Gate()
    items.put(gate)
    item.append(threading.Lock())
    items.put_nowait(item)
    finish(items, gate)
    assert last_lines(reports.get(timeout=20)) == ["items.put_nowait(item)"]


def test_an_item_that_waits_twice_has_candidates_but_not_a_refused_put(items, reports):
    gate, item = Gate(), threading.Lock()
    items.put(gate)
    items.put(item)
    items.put_nowait(item)
    assert isinstance(caught(items.put, item, block=False), queue.Full)
    finish(items, gate)
    assert last_lines(reports.get(timeout=20)) == ["items.put(item)", "items.put_nowait(item)"]
    assert last_lines(reports.get(timeout=20)) == ["items.put_nowait(item)"]


def test_an_item_does_not_outlive_its_sending(items):
    gate = Gate()
    gate.opened.set()
    items.put(gate)
    gate = weakref.ref(gate)
    items.get(timeout=20)
    assert gate() is None


def time_out():
    raise multiprocessing.TimeoutError


def test_a_timeout_names_the_job_that_was_waited_for(traced):
    from multiprocessing.pool import ThreadPool

    release = threading.Event()
    with ThreadPool(3) as pool:
        own = caught(pool.apply_async(time_out).get, 20)
        one = pool.apply_async(release.wait)
        each = pool.imap(release.wait, [None])
        errors = [caught(one.get, 0), caught(each.next, 0)]
        release.set()
    pool.join()
    assert [blamed_line(error).split()[0] for error in errors] == ["one", "each"]
    assert all("still running" in tracer.explain(error).label for error in errors)
    assert tracer.explain(own).label == "the pool job time_out"


@pytest.mark.parametrize("method", sorted({*METHODS} - {"fork"}))
def test_a_childs_trace_hides_no_file_of_the_program(tmp_path, method):
    """That trace starts before the child has the program's `sys.path`."""
    names = ["tracer", "argparse", "json", "shlex", "dataclasses"]
    for name in names:
        write_source(tmp_path / f"{name}.py", "IS_MINE = True")
    program = f"""
        import multiprocessing, sys

        def look():
            print([hasattr(__import__(name), "IS_MINE") for name in {names}])

        if __name__ == "__main__":
            multiprocessing.get_context(sys.argv[1]).Process(target=look).start()
    """
    script = write_source(tmp_path / "main.py", program)
    launch = "import runpy, sys, _op_tracer; del sys.argv[0]; _op_tracer.trace().start(); "
    launch += f"sys.path.insert(0, {str(tmp_path)!r}); runpy.run_path(sys.argv[0], run_name='__main__')"
    done = run_python("-c", launch, script, method)
    assert (done.stdout, done.stderr) == (run_python(script, method).stdout, "")
    assert done.stdout.startswith("[True, ")
