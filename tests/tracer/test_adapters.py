"""What an Adapter says of its engine, and the ways in which one is offered."""

import asyncio
import os
import shutil
import threading

import pytest

import tracer
from tests.installing import build_wheel, install
from tests.support import (
    ROOT,
    blamed_line,
    caught,
    fail,
    lines_of,
    note_of,
    run_python,
    warns_once,
    write_source,
)
from tracer import Adapter, Probe, Resumes, Spawns
from tracer._start.options import checked

ENGINE = """
    import threading

    __version__ = "2.10.0rc1"

    class Retry(Exception):
        pass

    class Job:
        def __init__(self, work):
            self._work = work

    class Worker:
        def take(self, job):
            self.job = job

        def serve(self, work):
            return work()

    def run(job):
        attempt = 1
        return job._work()

    def stream(count):
        for _ in range(count):
            yield Job(int)

    def start(coroutine):
        return coroutine

    def thread_for(work):
        return threading.Thread(target=work)

    def housekeeper():
        return threading.Thread()
"""
ADAPTER = """
    from tracer import Adapter, Probe

    PROBES = [Probe("belt:Job", builds=True), Probe("belt:run", runs="job"), {probes}]
    ADAPTER = Adapter("belt", PROBES, packages="belt", {options})
"""
PROGRAM = """
    import sys, threading, tracer
    print("belt_tracing" in sys.modules)
    import belt
    try:
        belt.run(belt.Job(lambda: 1 / 0))
    except ZeroDivisionError as error:
        report = tracer.explain(error)
        print(report and report.origin.frames()[-1].line)
    print(tracer.origin_of(threading.Thread()) is not None)
"""
BLAMED = "belt.run(belt.Job(lambda: 1 / 0))"
MARKS = [Probe("belt:Job", builds=True), Probe("belt:run", runs="job")]


@pytest.fixture
def belt(load):
    return load("belt", ENGINE)


def using(*probes, **options):
    return tracer.trace(adapters=["default", Adapter("belt", [*MARKS, *probes], packages="belt", **options)])


def report_on_failing_job(belt, error=None):
    return tracer.explain(caught(belt.run, belt.Job(lambda: fail(error))))


def write_engine_and_adapter(folder, probes="", options=""):
    write_source(folder / "belt.py", ENGINE)
    write_source(folder / "belt_tracing.py", ADAPTER.format(probes=probes, options=options))
    return write_source(folder / "app.py", PROGRAM)


# How an adapter is offered


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    wheels = tmp_path_factory.mktemp("wheels")
    adapter = ADAPTER.format(probes='Probe("belt:start", on_start=lambda *_: print("seen"))', options="")
    entry_points = "[console_scripts]\nbelt = belt:run\n\n[op_tracer.adapters]\nbelt = belt_tracing:ADAPTER\n"
    build_wheel(wheels, "belt", {"belt.py": ENGINE, "belt_tracing.py": adapter}, entry_points)
    install(wheels / "site-packages", wheels, "belt")
    return wheels / "site-packages"


def run_tracer(folders, *words):
    return run_python("-m", "tracer", *words, PYTHONPATH=os.pathsep.join(map(str, [ROOT, *folders])))


@pytest.mark.parametrize(
    ("flags", "printed"),
    [
        ([], ["False", BLAMED, "True"]),
        (["--adapters", "belt"], ["False", BLAMED, "False"]),
        (["--adapters", "threading"], ["False", "None", "True"]),
        (["--adapters", "none"], ["False", "None", "False"]),
    ],
)
def test_an_entry_point_is_loaded_when_its_engine_is_imported(installed, tmp_path, flags, printed):
    ran = run_tracer([installed], "run", *flags, write_source(tmp_path / "app.py", PROGRAM))
    assert (ran.stdout.splitlines(), ran.stderr) == (printed, "")


def test_an_entry_point_in_an_egg_info_folder(installed, tmp_path):
    folder = shutil.copytree(installed, tmp_path / "dist-packages")
    (folder / "belt-1.0.dist-info").rename(folder / "belt-1.0.egg-info")
    assert BLAMED in run_tracer([folder], "run", write_source(tmp_path / "app.py", PROGRAM)).stdout


def test_a_package_that_is_installed_twice_is_listed_once(installed, tmp_path):
    again = shutil.copytree(installed, tmp_path / "site-packages")
    listed = run_tracer([installed, again], "adapters", "belt")
    assert [line.split() for line in listed.stdout.splitlines()[1:]] == [["belt", "2.10.0rc1", "fit"]]


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        ("raise KeyError", "raised KeyError"),
        ("", "raised AttributeError"),
        ("ADAPTER = 1", "raised TypeError"),
    ],
)
def test_a_broken_entry_point_costs_one_warning(installed, tmp_path, source, warning):
    folder = shutil.copytree(installed, tmp_path / "site-packages")
    write_source(folder / "belt_tracing.py", source)
    ran = run_tracer([folder], "run", write_source(tmp_path / "app.py", PROGRAM))
    assert ran.stdout.splitlines() == ["False", "None", "True"]
    assert ran.stderr.count("TracerWarning") == 1
    assert f"loading the adapter belt {warning}" in ran.stderr


@pytest.mark.parametrize(
    ("names", "has_defaults"), [("default,belt_tracing", "True"), ("belt_tracing", "False")]
)
def test_a_module_is_added_to_the_default_adapters_or_takes_their_place(tmp_path, names, has_defaults):
    ran = run_tracer([tmp_path], "run", "--adapters", names, write_engine_and_adapter(tmp_path))
    assert ran.stdout.splitlines()[1:] == [BLAMED, has_defaults]


@pytest.mark.parametrize("defaults", [["default"], []])
def test_an_object_is_added_to_the_default_adapters_or_takes_their_place(belt, defaults):
    with tracer.trace(adapters=[*defaults, Adapter("belt", MARKS)]):
        assert report_on_failing_job(belt).certain
        assert (tracer.origin_of(threading.Thread()) is not None) == bool(defaults)
    assert report_on_failing_job(belt) is None


def test_register(tmp_path):
    write_source(tmp_path / "belt.py", ENGINE)
    program = """
        import belt, tracer

        def register(word):
            probe = tracer.Probe("belt:start", on_start=lambda *_: print(word))
            adapter = tracer.Adapter("mine", [probe])
            assert tracer.register(adapter) is adapter

        register("before")
        belt.start("untraced")
        with tracer.trace():
            belt.start(None)
            register("replaced")
            belt.start(None)
        for names in (["threading"], ["mine"], ["default", "mine"]):
            with tracer.trace(adapters=names):
                print(names[0])
                belt.start(None)
    """
    ran = run_python(write_source(tmp_path / "app.py", program))
    assert ran.stdout.split() == [
        "before",
        "replaced",
        "threading",
        "mine",
        "replaced",
        "default",
        "replaced",
    ]


def test_register_takes_only_an_adapter():
    with pytest.raises(TypeError, match="not a str"):
        tracer.register("dask")


# What it relies on


def test_an_optional_probe_is_used_if_it_fits_and_else_left_out(belt):
    seen = []

    def optional(target, reads=()):
        return Probe(target, on_start=lambda *_: seen.append(target), reads=reads, optional=True)

    unfit = [optional("belt:gone"), optional("belt:run", reads="gone"), optional("belt_gone:run")]
    with using(*unfit, optional("belt:Job.__init__")):
        assert report_on_failing_job(belt).certain
    assert seen == ["belt:Job.__init__"]


def test_names_that_are_there(belt):
    names = ["belt:Retry", "belt:Job._work", "belt:Worker.job", "belt:run()", "belt:run(job, attempt)"]
    with using(Probe("belt:run", on_start=lambda *_: None, reads="job, attempt"), relies_on=names):
        assert report_on_failing_job(belt).certain


@pytest.mark.parametrize(
    ("probes", "relies_on", "reason"),
    [
        ([Probe("belt:run", on_start=print, reads=["job", "tries"])], [], "no variable 'tries'"),
        ([], "belt:Gone", "has no 'Gone'"),
        ([], "belt:Job._function", "has no '_function'"),
        ([], "belt:execute()", "has no 'execute'"),
        ([], "belt:run(job, tries)", "no variable 'tries'"),
        ([], "belt:old_name(job)", "now named 'run'"),
    ],
)
def test_a_name_that_is_gone_turns_the_adapter_off(belt, probes, relies_on, reason):
    belt.old_name = belt.run
    with warns_once("belt is off", reason), using(*probes, relies_on=relies_on):
        assert report_on_failing_job(belt) is None


def test_a_name_is_checked_when_its_module_is_imported_and_the_adapter_is_stopped(belt, load):
    calls = []
    hooks = {"start": lambda: calls.append("start"), "stop": lambda: calls.append("stop")}
    with using(relies_on="belt_extras:gone", **hooks):
        assert report_on_failing_job(belt).certain
        with warns_once("it relies on belt_extras:gone"):
            load("belt_extras", "")
        assert report_on_failing_job(belt) is None
    assert calls == ["start", "stop"]


def test_a_module_that_was_renamed_turns_the_adapter_off(load):
    load("crate.__init__", '__version__ = "1"')
    adapter = Adapter("crate", [Probe("crate.old:Job", builds=True)], packages="crate", oldest="1")
    with warns_once("no module named 'crate.old'"):
        tracer.trace(adapters=[adapter]).start().stop()


def test_a_version_that_is_computed_on_demand_is_read_from_its_module(importable, load):
    importable("crate._version", 'version = "1.5"')
    importable("crate.__init__", "import crate._version\ndef __getattr__(name): raise AssertionError(name)")
    load("crate.jobs", "")
    with warns_once("it needs crate 2 or later, not 1.5"):
        tracer.trace(adapters=[Adapter("crate", [], packages="crate", oldest="2")]).start().stop()


@pytest.mark.parametrize("oldest", ["1.99", "2", "2.9", "2.10.0"])
def test_a_version_that_is_new_enough(belt, oldest):
    with using(oldest=oldest):
        assert report_on_failing_job(belt).certain


@pytest.mark.parametrize("oldest", ["2.10.1", "2.11", "10"])
def test_nothing_of_an_adapter_runs_for_an_older_version(belt, oldest):
    adapter = Adapter("belt", fail, packages="belt", oldest=oldest, start=fail, stop=fail)
    with warns_once(f"it needs belt {oldest} or later, not 2.10.0rc1"):
        tracer.trace(adapters=[adapter]).start().stop()


@pytest.mark.parametrize(
    ("probes", "options", "verdict", "status"),
    [
        ("", "oldest='2', control_flow='Retry', own_work=()", "fit", 0),
        ("Probe('belt:gone', builds=True, optional=True)", "", "fit, without 1 optional", 0),
        ("Probe('belt_gone:Job', builds=True, optional=True)", "", "belt_gone cannot be imported", 0),
        ("Probe('belt:gone', builds=True)", "", "do not fit: belt is off: cannot probe belt:gone", 1),
        ("Probe('belt:run', on_start=print, reads='tries')", "", "run has no variable 'tries'", 1),
        ("", "relies_on='belt:Job._gone'", "do not fit: belt is off: it relies on belt:Job._gone", 1),
        ("", "oldest='3'", "do not fit: belt is off: it needs belt 3 or later, not 2.10.0rc1", 1),
    ],
)
def test_the_listing_says_what_fits(tmp_path, probes, options, verdict, status):
    write_engine_and_adapter(tmp_path, probes, options)
    listed = run_tracer([tmp_path], "adapters", "belt_tracing")
    _, line = listed.stdout.splitlines()
    assert f"  {verdict}" in line or f" {verdict}" in line.partition("fit")[2]
    assert (listed.returncode, listed.stderr) == (status, "")


# What it says of its engine


@pytest.mark.parametrize(
    ("name", "is_failure"), [("Retry", False), ("belt:Retry", False), ("other:Retry", True)]
)
def test_control_flow_is_no_failure(belt, name, is_failure):
    class Later(belt.Retry):
        pass

    with using(control_flow=name):
        assert (report_on_failing_job(belt, Later()) is not None) == is_failure
        assert report_on_failing_job(belt).certain
    with using():
        assert report_on_failing_job(belt, Later()).certain


@pytest.mark.parametrize(
    ("own_work", "owners"),
    [(None, ["engine", "engine"]), ("belt:housekeeper", ["program", "engine"]), ((), ["program", "program"])],
)
def test_own_work_says_whose_a_thread_is(belt, own_work, owners):
    with using(own_work=own_work):
        threads = [belt.thread_for(int), belt.housekeeper()]
        assert [tracer.owner_of(tracer.origin_of(thread)) for thread in threads] == owners


def test_find_origin_answers_for_an_op_that_holds_none(belt):
    worker = belt.Worker()
    with using(find_origin=lambda op: tracer.origin_of(op.job) if op is worker else None):
        worker.take(belt.Job(int))
        assert lines_of(tracer.origin_of(worker))[-1] == "worker.take(belt.Job(int))"
        assert tracer.origin_of(belt.Worker()) is None


@pytest.mark.parametrize("remark", ["in a job queued here", None])
def test_resumes_continues_the_origin_of_a_job(belt, remark):
    worker = belt.Worker()
    with using(Probe("belt:Worker.serve", handoff=Resumes("self.job", remark))):
        worker.take(belt.Job(int))
        origin = worker.serve(lambda: tracer.capture())
        assert lines_of(origin) == [
            "worker.take(belt.Job(int))",
            "origin = worker.serve(lambda: tracer.capture())",
        ]
        assert [entry["remark"] for entry in origin.to_dicts() if "remark" in entry] == [remark] * bool(
            remark
        )


def test_a_worker_that_has_no_job_yet_continues_nothing(belt):
    with using(Probe("belt:Worker.serve", handoff=Resumes("self.job", "in a job queued here"))):
        assert lines_of(belt.Worker().serve(tracer.capture))[0].startswith("assert lines_of")


def test_a_job_that_cannot_be_read_is_no_error_of_capture(belt):
    belt.Worker.job = property(belt.Worker.take)  # which lacks an argument
    probe = Probe("belt:Worker.serve", handoff=Resumes("self.job", "in a job queued here"))
    with using(probe), warns_once("TypeError"):
        assert lines_of(belt.Worker().serve(tracer.capture))[0].startswith("assert lines_of")


# Adapters side by side


def recorder(name, seen):
    def handler(event):
        return lambda frame, value: seen.append(f"{name} {event}")

    handlers = {event: handler(event) for event in ("on_start", "on_return", "on_raise")}
    return Adapter(name, [*MARKS, Probe("belt:run", **handlers)])


def test_two_adapters_on_one_function_both_work_and_leave_alone(belt):
    seen = []
    with tracer.trace(adapters=[recorder("a", seen)]):
        with tracer.trace(adapters=[recorder("b", seen)]):
            belt.run(belt.Job(int))
            error = caught(belt.run, belt.Job(fail))
        assert "was built here:" in note_of(error)
        assert report_on_failing_job(belt).certain
    assert ", ".join(seen) == (
        "a on_start, b on_start, a on_return, b on_return, "
        "a on_start, b on_start, a on_raise, b on_raise, a on_start, a on_raise"
    )


def test_an_adapter_that_breaks_leaves_the_other_at_work(belt):
    seen = []
    broken = Adapter("broken", [*MARKS, Probe("belt:run", on_start=lambda frame: None)])
    with tracer.trace(adapters=[broken, recorder("b", seen)]), warns_once("broken raised TypeError"):
        assert blamed_line(caught(belt.run, belt.Job(fail))).startswith("assert blamed_line")
    assert seen == ["b on_start", "b on_raise"]


def test_what_a_generator_yields_is_not_returned_for_another_adapter(belt):
    results = []
    watcher = Adapter("watcher", [Probe("belt:stream", on_return=lambda _, result: results.append(result))])
    with tracer.trace(adapters=[Adapter("builder", [Probe("belt:stream", builds=True)]), watcher]):
        assert all(tracer.origin_of(job) for job in belt.stream(2))
    assert results == [None]


def test_two_adapters_that_see_one_task_both_hear_of_its_failure(belt):
    heard = []

    def adapter(name):
        handoff = Spawns("coroutine", "in a task started here", lambda *_: heard.append(name))
        return Adapter(name, [Probe("belt:start", handoff=handoff)])

    async def failing():
        fail()

    with tracer.trace(adapters=[adapter("a"), adapter("b")]):
        caught(asyncio.run, belt.start(belt.start(failing())))
    assert heard == ["a", "b"]


def test_a_task_that_outlives_its_adapter_and_starts_a_collection_as_it_goes(tmp_path):
    write_source(tmp_path / "belt.py", ENGINE)
    program = """
        import gc, belt
        from tracer import Adapter, Probe, Spawns, trace

        class Remark(str):
            def __del__(self):
                gc.collect()

        async def work():
            pass

        with trace(adapters=[Adapter("belt", [Probe("belt:start", handoff=Spawns("coroutine", Remark()))])]):
            coroutine = belt.start(work())
        coroutine.close()
        gc.collect()
        del coroutine
    """
    ran = run_python(write_source(tmp_path / "app.py", program), PYTHONMALLOC="debug")
    assert (ran.returncode, ran.stderr) == (0, "")


@pytest.mark.parametrize("depth", [0, 3, 4, 20])
@pytest.mark.parametrize("event", ["on_start", "on_return", "on_raise"])
def test_the_frames_of_a_handler_never_show(belt, event, depth):
    origins = []

    def handler(frame, value, depth=depth):
        if depth:
            return handler(frame, value, depth - 1)
        origins.append(tracer.capture())

    with tracer.trace(adapters=[Adapter("belt", [Probe("belt:run", **{event: handler})])], full=True):
        belt.run(belt.Job(int))
        caught(belt.run, belt.Job(fail))
        assert origins
        for origin in origins:
            assert origin.frames()[-1].name == "run"
            assert "handler" not in [frame.name for frame in origin.frames()]


def test_an_adapter_is_told_when_the_check_comes_and_goes():
    told = []
    adapter = tracer.Adapter("checks", [], switch_check=told.append)
    with tracer.trace(adapters=adapter):
        assert told == []
        with tracer.trace(check_nan_inf=True), tracer.trace(check_nan_inf=True):
            assert told == [True]
        assert told == [True, False]
    with tracer.trace(adapters=adapter, check_nan_inf=True):
        assert told == [True, False, True]
        assert tracer.options() not in checked
