"""How the benchmarks judge their figures, and the one budget that is in bytes. Nothing here is timed."""

import re
import shutil
import tracemalloc

import pytest

import executor
import tracer
from perf import budgets, ops, stacks, times
from tests.support import ROOT, run_python, write_source


@pytest.fixture
def capture():
    pytest.importorskip("pyperf")
    return pytest.importorskip("perf.capture")


@pytest.mark.parametrize(("traced", "holds"), [(1100, True), (1109, True), (1111, False)])
def test_a_ratio_may_pass_its_limit_only_by_the_margin(traced, holds):
    count = budgets.Count("task", "A task", 1000, traced, limit=1.10, margin=0.01)
    assert count.holds is holds
    assert ("broken" in count.row()[-1]) is not holds


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_a_slower_probe_breaks_its_budget(tmp_path):
    """It adds a Python handler to the probe that sees each task. The run's other budget must still hold."""
    slow_down = """
        import tracer
        target = "asyncio.base_events:BaseEventLoop.create_task"
        tracer.register(tracer.Adapter("slow", [tracer.Probe(target, on_start=lambda *_: sum(range(50)))]))
    """
    write_source(tmp_path / "sitecustomize.py", slow_down)
    done = run_python(
        "-m", "perf.budgets", "task", "plain", cwd=ROOT, PYTHONPATH=str(tmp_path) + ":" + str(ROOT)
    )
    assert (done.returncode, done.stderr.strip()) == (1, "Broken budgets: task")
    ratio = float(re.search(r"`task`.* (\d\.\d{3}) ", done.stdout)[1])
    assert ratio > ops.WORKLOADS["task"].limit + 0.05


def test_a_missing_engine_is_an_error_and_no_skipped_budget():
    without_polars = "import sys, perf.budgets; sys.modules['polars'] = None; perf.budgets.main()"
    done = run_python("-c", without_polars, "plain", "polars")
    assert (done.returncode, done.stdout) == (2, "")
    assert "install polars" in done.stderr


def test_each_workload_has_a_name_of_its_own():
    assert len(times._ROWS) == sum(len(table.rows) for table in times._TABLES)
    assert not ops.WORKLOADS.keys() & budgets.PROCESSES.keys()


def test_the_manual_has_each_budget_with_its_limit():
    manual = (ROOT / "docs/performance.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `(\w+)` \|.* (\d\.\d\d) \|$", manual, re.MULTILINE))
    assert listed == {name: f"{each.limit:.2f}" for name, each in (ops.WORKLOADS | budgets.PROCESSES).items()}


@pytest.mark.parametrize(
    ("first", "others", "holds"),
    [
        (7, 7, True),
        (5, 5, False),  # the mean is too low
        (2.4, 30, False),  # the worst cell is too low
        (1e12, 5, False),  # one cell cannot carry the mean
    ],
)
def test_the_grid_must_meet_both_limits(capture, first, others, holds):
    medians = {name: others if name.startswith("JAX") else 1 for name in capture._grid_timers()}
    medians["JAX: One line, depth 12"] = first
    assert capture.report_grid(medians) is holds


@pytest.mark.parametrize(("probe", "holds"), [(24, True), (26, False)])
def test_a_probe_is_judged_against_jax(capture, probe, holds):
    medians = dict(zip(capture._probe_timers(), [10, probe, 100, 10_000], strict=True))
    assert capture.report_probe(medians) is holds


def test_a_generated_stack_has_the_depth_that_is_asked_for():
    origins = []
    stacks.FEW_CALLS.seconds(30, lambda: origins.append(tracer.capture()))
    assert len(origins) == stacks.FEW_CALLS.calls
    assert len(origins[0].frames()) in (30, 31)  # with the lambda, and perhaps less a hidden frame


def test_a_ratio_of_times_pairs_the_rounds():
    assert times.ratio([2, 20, 200], [1, 10, 100]) == "2.00 (2.00 to 2.00)"


@pytest.mark.fresh_process
def test_ops_from_one_line_take_no_memory_beyond_their_slot():
    def bytes_for_each_op():
        tracemalloc.start()
        try:
            x = executor.placeholder("x")
            for _ in range(20_000):
                x = -x
            return tracemalloc.get_traced_memory()[0] / 20_000, x
        finally:
            tracemalloc.stop()

    untraced, _ = bytes_for_each_op()
    with tracer.trace():
        traced, last = bytes_for_each_op()
    assert tracer.origin_of(last) is not None
    assert traced - untraced < 8
