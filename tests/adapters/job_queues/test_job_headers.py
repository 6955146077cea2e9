"""The header of a message, and what a worker makes of one that it cannot trust."""

import json
import pickle
import random
import sys
from binascii import crc32
from runpy import run_path
from types import SimpleNamespace

import pytest

import tracer
from tests.support import lines_of, run_python, write_source
from tracer.adapters._kit import deliveries, headers

JOB = "job-1"
QUEUING = """
    import tracer

    def refund():
        return tracer.capture()  # the line
"""


def header(payload, job=JOB):
    """As the docstring of headers.py has it."""
    return f"1 {crc32(job.encode()):08x} {payload if isinstance(payload, str) else json.dumps(payload)}"


def one_frame(file="/app/web.py", digest="", line=12, function="refund"):
    return [[[file, digest]], [[[0, line, function]]]]


def in_a_job(text, work):
    frame = sys._getframe()
    deliveries.begin(frame, "the task t", JOB, {headers.NAME: text})
    try:
        return work()
    finally:
        deliveries.end(frame, None)


def test_the_documented_format():
    files = [["/app/web.py", "0a1b2c3d"], ["/app/tasks.py", ""]]
    hops = [["3 frames in flask", [0, 12, "refund"]], [None, [1, 7, "receipt"]]]
    assert headers.read(header([files, hops]), JOB).format() == (
        "  [3 frames in flask]\n"
        '  File "/app/web.py", line 12, in refund\n'
        "  [in a job queued here]\n"
        "  [some calls are left out here]\n"
        '  File "/app/tasks.py", line 7, in receipt\n'
    )
    assert json.loads(headers.write(headers.read(header([files, hops]), JOB), JOB).split(" ", 2)[2]) == [
        files,
        hops,
    ]


def test_source_is_never_sent_and_is_shown_only_from_the_same_loaded_file(load):
    module = load("web", QUEUING)
    text = headers.write(module.refund(), JOB)
    assert "the line" not in text

    def shown():
        headers._decode.cache_clear()
        return lines_of(headers.read(text, JOB))[-1]

    assert shown() == "return tracer.capture()  # the line"
    del sys.modules["web"]
    assert shown() == ""
    load("web", QUEUING.replace("the line", "another release"))
    assert shown() == ""


def test_a_sender_whose_file_has_changed_vouches_for_no_source(load, importable):
    origin = load("web", QUEUING).refund()
    importable("web", QUEUING.replace("tracer.capture()", "'something else'"))
    assert lines_of(headers.read(headers.write(origin, JOB), JOB))[-1] == ""


def test_a_message_makes_the_worker_open_no_file(tmp_path):
    secret = write_source(tmp_path / "private/site-packages/vault/keys.py", "KEY = 'secret'\n")
    write_source(tmp_path / "private/site-packages/vault-1.dist-info/direct_url.json", "{}")
    text = header(one_frame(str(secret), f"{crc32(secret.read_bytes()):08x}", line=1))
    program = f"""
        import pickle, sys, traceback, tracer
        from tracer.adapters._kit import headers

        sys.addaudithook(lambda event, args: "private" in str(args[:1]) and print(event))
        with tracer.trace(context=2):
            error = ValueError()
            report = tracer.attach(error, headers.read({text!r}, {JOB!r}), label="a job")
            pickle.loads(pickle.dumps(report)).origin.frames().format()
            traceback.print_exception(error)
    """
    done = run_python(write_source(tmp_path / "worker.py", program))
    assert done.stdout == ""
    assert done.stderr.endswith(f'  File "{secret}", line 1, in refund\n')


@pytest.mark.parametrize(
    "text",
    [
        None,
        7,
        one_frame(),
        header(one_frame()).encode(),
        header(one_frame()).replace("1", "2", 1),
        header(one_frame(), job="job-2"),
        header(one_frame())[:-1],
        header(one_frame(file="x" * 1000)),
        header("[" * 980),
        header({"a": 1, "b": 2}),
        header([[], []]),
        header([[], [["only a remark"]]]),
        header([[], [[[0, 1, "no such file"]]]]),
        header([[["a.py", ""]], [[[-1, 1, "f"]]]]),
        *(header(one_frame(line=line)) for line in (-1, 2**40, True, 1.5, "1", None)),
        *(header(one_frame(function=name)) for name in ("f\nERROR forged", "\x1b[2J", "\ud800", "\u2028", 1)),
        header(one_frame(file="a\0.py")),
        header(one_frame(digest=None)),
    ],
    ids=lambda text: ascii(text)[:60],
)
def test_a_bad_header_is_ignored(text):
    assert headers.read(text, JOB) is None


def test_text_stays_text():
    name = "%s {0} ${x} <b>"
    assert headers.read(header(one_frame(function=name)), JOB).format().endswith(f", in {name}\n")


def test_random_damage_raises_nothing():
    chance, whole = random.Random(1), headers.write(tracer.capture(), JOB)
    survivors = 0
    for _ in range(300):
        at = chance.randrange(len(whole))
        damaged = (
            whole[:at] + chance.choice(['"', "[", "]", ",", "9", "-", "\\n", "null", ""]) + whole[at + 1 :]
        )
        origin = headers.read(damaged, JOB)
        if origin is not None:
            survivors += 1
            assert pickle.loads(pickle.dumps(origin)).format() == origin.format()
    assert 0 < survivors < 300


@pytest.mark.parametrize("folder", ["/app", "/" + "é" * 40, "/" + "long/" * 70], ids=len)
def test_deep_stacks_over_many_hops_stay_under_a_kilobyte(folder):
    def queue_from(hop):
        functions = {"capture": tracer.capture}
        source = "def queue(depth):\n    return queue(depth - 1) if depth else capture()"
        exec(compile(source, f"{folder}/hop{hop}.py", "exec"), functions)
        return headers.write(functions["queue"](50), JOB)

    text = queue_from(0)
    for hop in range(1, 20):
        text = in_a_job(text, lambda hop=hop: queue_from(hop))
        assert len(json.dumps({headers.NAME: text})) < 1000
        files = [frame.filename for frame in headers.read(text, JOB).frames()]
        assert files[-1] == f"{folder}/hop{hop}.py"
        assert f"{folder}/hop0.py" in files


def test_a_job_without_a_header_does_not_continue_its_workers_stack():
    assert [frame.name for frame in in_a_job(None, lambda: tracer.capture()).frames()] == [
        "in_a_job",
        "<lambda>",
    ]


LIBRARY = """
    import asyncio, tracer

    def wrap():
        return tracer.capture()

    def serve():
        async def request():
            return tracer.capture()

        async def accept():
            return await asyncio.create_task(request())

        return asyncio.run(accept())

    def defer():
        return tracer.capture()

    def run(deferred):
        with tracer.running(deferred, "a deferred call"):
            return tracer.capture()
"""


@pytest.fixture
def library(tmp_path):
    return SimpleNamespace(**run_path(str(write_source(tmp_path / "site-packages/mailer.py", LIBRARY))))


def test_a_library_that_passes_the_job_on_leaves_the_programs_line(library):
    text = headers.write(library.wrap(), JOB)
    assert "library.wrap()" in lines_of(headers.read(text, JOB))[-1]


def test_a_later_step_that_only_a_library_touches_keeps_the_clients_line(library):
    frame = sys._getframe()
    deliveries.begin(frame, "the task t", JOB, {headers.NAME: header(one_frame())})
    try:
        origin = library.wrap()
    finally:
        deliveries.end(frame, None)
    with tracer.trace(hide=[__name__]):  # this module stands for the worker
        assert headers.write(origin, JOB) == header(one_frame()).replace(", ", ",")


def test_a_call_that_the_program_deferred_through_a_framework_is_sent(library):
    with tracer.trace():
        deferred = library.defer()
        text = headers.write(library.run(deferred), JOB)
    assert lines_of(headers.read(text, JOB))[-1] == "deferred = library.defer()"


def test_the_line_that_launched_a_framework_is_not_sent(library):
    with tracer.trace():
        assert headers.write(library.serve(), JOB) is None
