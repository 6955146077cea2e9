"""The public names, arguments and flags. A program written against a release keeps working."""

import inspect
import typing
from operator import attrgetter
from types import SimpleNamespace

import pytest

import executor
import tracer
from tests.support import run_python, write_source
from tracer._start.options import Keywords

PACKAGES = SimpleNamespace(tracer=tracer, executor=executor)
# A default of `...` is not pinned. CHANGELOG.md has the upgrade step for that of `notes`.
OPTIONS = (
    "adapters=None, builds=(), runs=(), check_nan_inf=False, context=0, full=False, hide=(), show=(), "
    "notes=..., report=None, on_report=None, signals=True, dump_on=None, rerun=False, stack_fetcher=None"
)
# Each may gain optional arguments, and nothing else. None stands for a name that is not called.
SURFACE = {
    "tracer.Adapter": (
        "name, probes, *, hide=(), start=None, stop=None, packages=(), oldest=None, control_flow=(), "
        "own_work=None, relies_on=(), find_origin=None, continues=None, pending=None, "
        "switch_check=None"
    ),
    "tracer.BoundedTable": "limit",
    "tracer.BoundedTable.__setitem__": None,
    "tracer.BoundedTable.get": "self, key",
    "tracer.BoundedTable.pop": "self, key",
    "tracer.BoundedTable.values": "self",
    "tracer.Options": f"*, {OPTIONS}",
    "tracer.Origin": None,
    "tracer.Origin.calls": "self",
    "tracer.Origin.continuing": "self, parent",
    "tracer.Origin.format": "self",
    "tracer.Origin.frames": "self",
    "tracer.Origin.from_frames": "frames",
    "tracer.Origin.location": "self",
    "tracer.Origin.relative_to": "self, base",
    "tracer.Origin.to_dicts": "self",
    "tracer.Origin.without": "self, indices",
    "tracer.Place": "heading",
    "tracer.Place.forgotten_at": "self, target, of='self', *, when=None",
    "tracer.Place.opened_at": "self, target, of='self', *, optional=False",
    "tracer.Place.remembered_at": "self, target, of='self', *, when=None",
    "tracer.Place.show": "self, exception, subject, *, label",
    "tracer.Place.shown_at": "self, target, of='self', *, raising, label, when=None",
    "tracer.Probe": (
        "target, *, builds=False, unless=None, runs=None, handoff=None, "
        "on_start=None, on_return=None, on_raise=None, reads=(), when=None, optional=False"
    ),
    "tracer.Puts": "items",
    "tracer.Report": None,
    "tracer.Report.certain": None,
    "tracer.Report.details": None,
    "tracer.Report.label": None,
    "tracer.Report.origin": None,
    "tracer.Report.origins": None,
    "tracer.Report.to_dict": "self",
    "tracer.Resumes": "job, remark, *, pooled=False",
    "tracer.Spawns": "argument, remark, on_failure=None, *, pooled=False",
    "tracer.Takes": "items, *, newest_first=False",
    "tracer.TracerWarning": None,
    "tracer.WeakTable": "",
    "tracer.WeakTable.__contains__": None,
    "tracer.WeakTable.__len__": None,
    "tracer.WeakTable.__setitem__": None,
    "tracer.WeakTable.get": "self, key",
    "tracer.attach": (
        "exception, origins, *, label, details=None, certain=True, "
        "labels=None, advice=None, related=None, is_job=False, printed=False"
    ),
    "tracer.builds": "target",
    "tracer.capture": "",
    "tracer.explain": "exception",
    "tracer.options": "",
    "tracer.origin_of": "op, /",
    "tracer.owner_of": "subject, /",
    "tracer.pending": "",
    "tracer.register": "adapter",
    "tracer.running": "origin, label, *, within=None",
    "tracer.runs": "argument",
    "tracer.set_origin": "op, origin, /",
    "tracer.trace": "",
    "tracer.trace.start": "self",
    "tracer.trace.stop": "self",
    "executor.Array": None,
    "executor.Array.compute": "self, feed=None, *, inline=True, optimize=True, check_nan_inf=None",
    "executor.EndOfData": None,
    "executor.apply": "fn, /, *args, **kwargs",
    "executor.asarray": "x",
    "executor.cond": "test, if_true, if_false, *args",
    "executor.draw": "outputs, error=None, *, limit=60",
    "executor.explain_fusion": "function, /",
    "executor.function": "python_function",
    "executor.fuse": "function, /",
    "executor.set_threads": "count, /",
    "executor.interface": "name",
    "executor.load": "path",
    "executor.placeholder": "name, dtype=None, shape=None",
    "executor.reader": "iterable",
    "executor.run": "outputs, feed=None, *, inline=True, optimize=True, check_nan_inf=None",
    "executor.save": "path, outputs, *, origins=True, relative_to=None",
    "executor.unchecked": "",
    "executor.while_loop": "test, body, state",
}
FLAGS = {
    "--adapters=asyncio,futures": ("adapters", ("asyncio", "futures")),
    "--builds=json:JSONDecoder": ("builds", ("json:JSONDecoder",)),
    "--runs=json:loads:s": ("runs", ("json:loads:s",)),
    "--check-nan-inf": ("check_nan_inf", True),
    "--context=2": ("context", 2),
    "--full": ("full", True),
    "--hide=json": ("hide", ("json",)),
    "--show=json": ("show", ("json",)),
    "--no-notes": ("notes", False),
    "--report=/reports": ("report", "/reports"),
    "--rerun": ("rerun", True),
    "--no-signals": ("signals", False),
}


def test_every_pinned_name_is_public():
    public = {f"{name}.{member}" for name, package in vars(PACKAGES).items() for member in package.__all__}
    assert public >= {name for name in SURFACE if name.count(".") == 1}


@pytest.mark.parametrize("name", SURFACE)
def test_arguments_keep_their_names_places_and_defaults(name):
    found = attrgetter(name)(PACKAGES)
    if SURFACE[name] is None:
        return
    pinned = inspect.signature(eval(f"lambda {SURFACE[name]}: None")).parameters
    present = {
        key: each.replace(annotation=each.empty) for key, each in inspect.signature(found).parameters.items()
    }
    for key in [key for key, each in pinned.items() if each.default is ...]:
        present[key] = present[key].replace(default=...)
    assert [each for key, each in present.items() if key in pinned] == list(pinned.values())
    for added in (each for key, each in present.items() if key not in pinned):
        assert added.kind is added.VAR_KEYWORD or (
            added.kind is added.KEYWORD_ONLY and added.default is not added.empty
        )


@pytest.mark.parametrize("notes", [True, "printed", False])
def test_trace_takes_every_option(notes):
    defaults = eval(f"dict({OPTIONS})") | {"notes": notes}
    with tracer.trace(**defaults):
        assert {name: getattr(tracer.options(), name) for name in defaults} == defaults


def test_the_typed_keywords_of_trace_are_the_options():
    assert typing.get_type_hints(Keywords) | {"return": type(None)} == typing.get_type_hints(
        tracer.Options.__init__
    )


@pytest.mark.parametrize("name", sorted(set(tracer.__all__) - {"capture", "set_origin"}))  # those are C
def test_inspect_and_typing_work_on_the_public_names(name):
    value = getattr(tracer, name)
    assert f" {name}" in inspect.getsource(value)
    functions = [value]
    if isinstance(value, type):
        members = [
            getattr(member, "fget", member)
            for key, member in vars(value).items()
            if key == "__init__" or not key.startswith("_")
        ]
        functions = filter(inspect.isfunction, members)
    assert all("return" in typing.get_type_hints(function) for function in functions)


def test_the_attributes_of_an_adapter_and_its_parts():
    spawns, resumes = tracer.Spawns("coro", "here", print), tracer.Resumes("job", "there", pooled=True)
    adapter = tracer.Adapter("jobs", [tracer.Probe("jobs:run", handoff=spawns)], hide="jobs")
    assert (adapter.name, adapter.hide, adapter.probes[0].target) == ("jobs", ("jobs",), "jobs:run")
    assert (spawns.argument, spawns.remark, spawns.on_failure) == ("coro", "here", print)
    assert (resumes.job, resumes.remark, resumes.pooled) == ("job", "there", True)


def test_flags(tmp_path):
    script = write_source(
        tmp_path / "main.py", "import tracer; print(eval(repr(tracer.options()), {'Options': dict}))"
    )
    found = eval(run_python("-m", "tracer", "run", "--subprocesses", *FLAGS, script).stdout)
    assert {name: found[name] for name, _ in FLAGS.values()} == dict(FLAGS.values())


def test_the_flags_for_printed_notes_and_pending_work(tmp_path):
    script = write_source(tmp_path / "main.py", "import tracer; print(tracer.options().notes)")
    done = run_python("-m", "tracer", "run", "--notes", "printed", "--dump-on", "TERM", script)
    assert (done.stdout, done.stderr) == ("printed\n", "")


def test_the_adapters_command():
    done = run_python("-m", "tracer", "adapters", "asyncio")
    assert (done.returncode, "asyncio" in done.stdout) == (0, True)


def test_the_sentry_integration():
    integrations = pytest.importorskip("sentry_sdk.integrations")
    from tracer.sentry import TracerIntegration

    assert isinstance(TracerIntegration(), integrations.Integration)


def test_a_loop_can_set_the_fields_of_running():
    origin = tracer.capture()
    with tracer.running(None, "idle") as now:
        now.origin, now.label, now.within = origin, "step", None
        assert (now.origin, now.label, now.within) == (origin, "step", None)


def test_naming_adapters_turns_the_others_off(tmp_path):
    program = """
        import threading, tracer
        from concurrent.futures import Future
        print([tracer.origin_of(op) is not None for op in (threading.Thread(), Future())])
    """
    script = write_source(tmp_path / "main.py", program)
    assert (
        run_python("-m", "tracer", "run", "--adapters", "asyncio,futures", script).stdout == "[False, True]\n"
    )
