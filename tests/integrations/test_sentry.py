"""The real SDK, with its default, asyncio and FastAPI integrations, and a transport that sends nothing."""

import json
from functools import cache
from pathlib import Path

import pytest

from tests.support import run_python, write_source

sentry_sdk = pytest.importorskip("sentry_sdk")
pytest.importorskip("fastapi")
pytest.importorskip("httpx")

pytestmark = pytest.mark.slow

PROGRAM = Path(__file__).with_name("sentry_program.py")
LABELS = {
    "task": "the task fail_later",
    "pool_job": "the pool job fail",
    "builtin_job": "pool job",
    "thread": "the thread fail",
    "subclass": "the thread Worker.run",
    "op": "Node",
    "op_in_thread": "Node",
    "logged": "Node",
    "cause": "Node",
    "from_none": "Node",
    "request": "the task fail_later",
    "sync_request": "Node",
}
SCENARIOS = [*LABELS, "group", "candidates", "huge", "no_op"]
LAUNCHERS = {
    "alone": "",
    "notes": "-m tracer run --notes attached",
    "printed": "-m tracer run",
    "no notes": "-m tracer run --no-notes",
}


@cache
def events(launcher="", integration="with", options="{}"):
    done = run_python(*launcher.split(), PROGRAM, integration, options, *SCENARIOS)
    assert "TracerWarning" not in done.stderr
    return json.loads(done.stdout)


def origins(event):
    """The frames of each, by its name."""
    return {
        each["name"]: each["stacktrace"]["frames"]
        for each in event["threads"]["values"]
        if "stacktrace" in each
    }


def marks(event):
    return [
        (each["name"], each["stacktrace"]["frames"][-1]["context_line"].rpartition("# ")[2])
        for each in event["threads"]["values"][1:]
    ]


def grouped_by(event):
    exceptions = json.loads(json.dumps(event.get("exception", {}).get("values", [])))
    for exception in exceptions:
        for frame in exception.get("stacktrace", {}).get("frames", []):
            frame.pop("vars", None)  # they hold addresses
    return exceptions, event.get("fingerprint"), event.get("message"), event.get("logentry")


@pytest.mark.parametrize("launcher", LAUNCHERS.values(), ids=LAUNCHERS)
def test_each_failure_has_its_origin(launcher):
    for scenario, label in (LABELS | {"uncaught": "Node"}).items():
        for event in events(launcher)[scenario]:  # version 2 of the SDK sends a task's failure twice
            ((name, mark),) = marks(event)
            assert mark == scenario
            assert label in name and name.endswith(" was built here")


@pytest.mark.parametrize("launcher", LAUNCHERS.values(), ids=LAUNCHERS)
def test_what_sentry_groups_by_is_as_without_the_tracer(launcher):
    untraced = events("", "without")
    assert events(launcher).keys() == untraced.keys()
    for scenario, traced in events(launcher).items():
        expected = list(map(grouped_by, untraced[scenario]))
        assert list(map(grouped_by, traced)) == expected, scenario


def test_the_exception_is_under_the_only_crashed_thread_which_has_no_frames_to_group_by():
    first, *others = events()["group"][0]["threads"]["values"]
    assert first["crashed"] and first["current"] and "stacktrace" not in first
    assert [(each["crashed"], each["current"]) for each in others] == [(False, False)] * 2
    assert len({each["id"] for each in [first, *others]}) == 3


def test_a_frame_is_as_the_sdk_would_make_it():
    event = events()["task"][0]
    (frames,) = origins(event).values()
    lines = PROGRAM.read_text(encoding="utf-8").splitlines()
    index = lines.index("    await asyncio.create_task(fail_later())  # task")
    assert frames[-1] == {
        "filename": PROGRAM.name,
        "abs_path": str(PROGRAM),
        "module": "__main__",
        "function": "task",
        "lineno": index + 1,
        "in_app": True,
        "pre_context": lines[index - 5 : index],
        "context_line": lines[index],
        "post_context": lines[index + 1 : index + 6],
    }


def test_libraries_are_not_in_app_and_the_sdks_wrappers_are_hidden():
    (frames,) = origins(events()["request"][0]).values()
    in_app = {(frame["module"].partition(".")[0], frame["in_app"]) for frame in frames if "module" in frame}
    assert {("__main__", True), ("starlette", False), ("fastapi", False)} <= in_app
    assert "sentry_sdk" not in dict(in_app)


def test_the_sdks_options_hold():
    options = {"in_app_include": ["starlette"], "in_app_exclude": ["__main__"]}
    if sentry_sdk.VERSION.startswith("2."):
        options["include_source_context"] = False
    else:
        options["data_collection"] = {"frame_context_lines": 0}
    event = events("-m tracer run", options=json.dumps(options))["request"][0]
    (frames,) = origins(event).values()
    in_app = {(frame["module"].partition(".")[0], frame["in_app"]) for frame in frames if "module" in frame}
    assert {("__main__", False), ("starlette", True), ("fastapi", False)} <= in_app
    assert "create_task(fail_later())" not in json.dumps(event)


def test_members_of_a_group_that_share_an_origin_show_it_once():
    assert [mark for _, mark in marks(events()["group"][0])] == ["many", "one"]


def test_candidates_and_related_places_say_what_they_are():
    (event,) = events()["candidates"]
    assert marks(event) == [
        ("KeyError: lookup may have been built here (candidate 1 of 3)", "left"),
        ("KeyError: lookup may have been built here (candidate 2 of 3)", "right"),
        ("KeyError: It was changed here", "changed"),
    ]
    assert event["contexts"]["op-tracer"] == {"operation": "lookup", "details": {"row": 7}}


def test_an_event_stays_small_and_says_what_it_lacks():
    _, *shown, last = events()["huge"][0]["threads"]["values"]
    assert (len(shown), last["name"]) == (20, "5 more origins are not shown")
    frames = shown[0]["stacktrace"]["frames"]
    assert [frames[0]["lineno"], frames[5]["function"], frames[-1]["lineno"]] == [
        1,
        "[290 frames are left out here]",
        300,
    ]
    assert len(json.dumps(shown)) < 250_000


def test_other_events_gain_nothing():
    message, error = events()["no_op"]
    assert "threads" not in error and "op-tracer" not in error["contexts"]
    assert message.get("threads", {}).keys() == events("", "without")["no_op"][0].get("threads", {}).keys()


START = """
import linecache, sys, threading, sentry_sdk, tracer
from tracer.sentry import TracerIntegration

events = []

class Local(sentry_sdk.transport.Transport):
    def capture_envelope(self, envelope):
        events.extend(filter(None, [envelope.get_event()]))

def init(*integrations):
    sentry_sdk.init(
        "http://key@127.0.0.1:9/1", transport=Local(), auto_enabling_integrations=False,
        integrations=integrations,
    )

def fail_in_a_thread():
    thread = threading.Thread(target=int, args=["ten"])
    thread.start()
    thread.join()
"""


@pytest.fixture
def run(tmp_path):
    return lambda source, **environment: run_python(
        write_source(tmp_path / "main.py", START + source), **environment
    )


@pytest.mark.parametrize(
    "environment, expected",
    [({}, "printed True"), ({"TRACER": "0"}, "printed False")],
)
def test_it_starts_a_trace_that_leaves_exceptions_alone(run, environment, expected):
    source = (
        "init(TracerIntegration()); fail_in_a_thread(); print(tracer.options().notes, 'threads' in events[0])"
    )
    assert run(source, **environment).stdout.strip() == expected


def test_a_trace_that_is_on_keeps_its_options_and_hears_of_a_thread_once(run):
    source = """
seen = []
tracer.trace(on_report=lambda error, report: seen.append(report.label)).start()
init(TracerIntegration())
fail_in_a_thread()
print(tracer.options().notes, seen)
"""
    done = run(source)
    assert done.stdout == "printed ['the thread int']\n"
    assert done.stderr.count("was built here:") == 1


def test_a_later_client_without_the_integration_is_left_alone(run):
    source = "init(TracerIntegration()); init(); fail_in_a_thread(); print('threads' in events[0])"
    assert run(source).stdout == "False\n"


def test_a_fault_of_the_integration_loses_no_event(run):
    source = """
init(TracerIntegration())
tracer.sentry.explain = None
fail_in_a_thread()
print(len(events))
"""
    done = run(source)
    assert done.stdout == "1\n"
    assert "the Sentry integration raised TypeError" in done.stderr


@pytest.mark.parametrize(
    ("message", "has_origins"),
    [
        ("''", True),
        ("'x' * 900_000", True),
        ("'x' * 990_000", False),
        ("random.randbytes(150_000).hex()", True),
        ("random.randbytes(170_000).hex()", False),
    ],
)
def test_origins_never_take_an_event_past_sentrys_limits(run, message, has_origins):
    source = f"""
import gzip, json, random
random.seed(0)
init(TracerIntegration())
sentry_sdk.get_client().options["max_value_length"] = None
errors = [ValueError() for _ in range(25)]
for error in errors:
    frames = [("deep.py", line, random.randbytes(50).hex(), "\\u6f22" * 200) for line in range(1, 60)]
    tracer.attach(error, tracer.Origin.from_frames(frames), label="step", details=dict(row="y" * 2_000_000))
sentry_sdk.capture_exception(ExceptionGroup({message}, errors))
(event,) = events
sent = json.dumps(event, separators=(",", ":")).encode()
print(len(sent), len(gzip.compress(sent)), "deep.py" in str(event.get("threads")))
"""
    plain, compressed, shown = run(source).stdout.split()
    assert (int(plain) < 1_000_000, int(compressed) < 200_000, shown) == (True, True, str(has_origins))


def test_measuring_an_event_calls_no_repr_and_survives_a_cycle(run):
    source = """
class Query:
    def __repr__(self):
        print("evaluated")
        return "Query"
init(TracerIntegration())
cycle = []
cycle.append(cycle)
sentry_sdk.set_context("query", {"query": Query()})
sentry_sdk.set_tag("cycle", cycle)
fail_in_a_thread()
print("threads" in events[0])
"""
    assert run(source).stdout == "evaluated\nTrue\n"


def test_lines_of_a_changed_file_are_not_sent(run):
    source = """
init(TracerIntegration())
open(__file__, "w").write("changed = True\\n" * 100)
linecache.clearcache()
fail_in_a_thread()
frames = events[0]["threads"]["values"][1]["stacktrace"]["frames"]
print(frames[-1]["function"], "changed = True" in str(frames))
"""
    assert run(source).stdout == "fail_in_a_thread False\n"
