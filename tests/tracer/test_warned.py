"""A warning that library code shows inside an op is followed by that op's origin."""

import asyncio
import gc
import logging
import queue
import re
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr
from functools import partial

import numpy as np
import pytest

import executor
import tracer
from tests.showing import showing_warnings
from tests.support import Node, evaluate

HEADING = "The operation that warned"


def in_a_library(category=UserWarning):
    warnings.warn_explicit("odd", category, np.__file__, 1)


def in_a_pool(work):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()  # built


def in_a_thread(work):
    thread = threading.Thread(target=work)  # built
    thread.start()
    thread.join()


def in_a_task(work):
    async def job():
        work()

    async def main():
        await asyncio.create_task(job())  # built

    asyncio.run(main())


def in_a_queue(work):
    def serve():
        for job in iter(jobs.get, None):
            job()

    jobs = queue.Queue()
    worker = threading.Thread(target=serve)
    worker.start()
    jobs.put(work)  # built
    jobs.put(None)
    worker.join()


def in_a_node(work):
    node = Node(work)  # built
    evaluate(node)


def shown_by(capsys, function, *args):
    with showing_warnings():
        function(*args)
    return capsys.readouterr().err


def last_line_of(note):
    return re.findall(r"  File .*\n +(.*)", note)[-1]


@pytest.mark.parametrize("run", [in_a_pool, in_a_thread, in_a_task, in_a_queue, in_a_node])
def test_the_origin_follows_the_warning(run, capsys):
    untraced = shown_by(capsys, run, in_a_library)
    with tracer.trace():
        warning, heading, note = shown_by(capsys, run, in_a_library).partition(HEADING)
    assert (warning, heading) == (untraced, HEADING)
    ending = "had last taken an item that was put here:" if run is in_a_queue else " was built here:"
    assert note.partition("\nTraceback")[0].endswith(ending)
    assert last_line_of(note).endswith("# built")


def test_later_warnings_of_an_op_get_one_line(traced, capsys):
    text = shown_by(capsys, in_a_pool, lambda: [in_a_library() for _ in range(3)])
    assert text.count("Traceback") == 1
    assert len(re.findall(rf"{HEADING} is the pool job, built at .*test_warned.py:\d+, as before", text)) == 2


def collect_garbage_that_warns():
    class Garbage:
        def __del__(self):
            in_a_library()

    garbage = Garbage()
    garbage.itself = garbage
    del garbage
    gc.collect()


@pytest.mark.parametrize(
    "function",
    [
        in_a_library,
        partial(in_a_pool, lambda: warnings.warn("odd", stacklevel=1)),
        partial(in_a_pool, partial(in_a_library, ResourceWarning)),
        partial(in_a_pool, collect_garbage_that_warns),
    ],
    ids=["outside any op", "at the program's line", "about a resource", "from a finaliser"],
)
def test_these_get_no_note(function, traced, capsys):
    text = shown_by(capsys, function)
    assert "Warning: odd" in text
    assert HEADING not in text


def test_nor_does_any_with_notes_off_or_after_the_trace(capsys):
    with tracer.trace():
        assert HEADING in shown_by(capsys, in_a_pool, in_a_library)
        with tracer.trace(notes=False):
            assert HEADING not in shown_by(capsys, in_a_pool, in_a_library)
    assert HEADING not in shown_by(capsys, in_a_pool, in_a_library)


def test_the_executor_is_not_doubled_where_it_names_the_line(traced, capsys):
    x = executor.placeholder("x")
    text = shown_by(capsys, np.log(x).compute, {"x": np.zeros(2)})
    assert "test_warned.py" in text
    assert HEADING not in text


def test_a_recorded_warning_is_untouched(traced, capsys):
    with pytest.warns(UserWarning) as seen:
        in_a_pool(in_a_library)
    assert [(each.message.args, vars(each.message)) for each in seen] == [(("odd",), {})]
    assert capsys.readouterr().err == ""


def test_a_captured_warning_keeps_its_message_and_is_formatted_with_the_note(caplog):
    def log():
        with showing_warnings():
            logging.captureWarnings(True)
            try:
                in_a_pool(in_a_library)
            finally:
                logging.captureWarnings(False)

    log()
    with tracer.trace():
        log()
        in_a_pool(partial(logging.getLogger("py.warnings").warning, "no warning"))
    untraced, traced, _ = caplog.messages
    assert traced == untraced
    assert caplog.text.count(HEADING) == 1
    assert last_line_of(caplog.text).endswith("# built")


def test_a_stream_that_refuses_the_note_raises_nothing(traced):
    written = []

    class Full:
        def write(self, text):
            if written:
                raise OSError
            written.append(text)

    with showing_warnings(), redirect_stderr(Full()):
        in_a_pool(in_a_library)
    assert "Warning: odd" in written[0]


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="a lock keeps one warning from coming into another")
def test_a_note_says_which_warning_it_is_for_if_another_came_between(traced):
    written = []

    class Slow:
        def write(self, text):
            written.append(text)
            if len(written) == 1:
                in_a_thread(partial(warnings.warn_explicit, "other", UserWarning, __file__, 1))

    with showing_warnings(), redirect_stderr(Slow()):
        in_a_pool(in_a_library)
    first, other, note = written
    assert "other" in other
    assert note.startswith(f"About {first.splitlines()[0]}\n{HEADING}")


def test_an_adapters_word_serves_one_showing(traced, capsys):
    warning = UserWarning("shared")
    tracer.attach(warning, tracer.capture(), label="the step", printed=True)
    assert f"{HEADING}, the step, was built here:" in shown_by(capsys, warnings.warn, warning)
    assert HEADING not in shown_by(capsys, warnings.warn, warning)


def test_a_later_trace_shows_the_op_again_while_a_note_waits(capsys):
    waiting = ValueError()
    for _ in range(2):
        with tracer.trace(), showing_warnings():
            tracer.attach(waiting, tracer.capture(), label="an op")  # it keeps the printers armed
            in_a_pool(in_a_library)
        assert "# built" in capsys.readouterr().err
