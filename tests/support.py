"""Helpers that the tests share."""

import os
import socket
import subprocess
import sys
import textwrap
import time
import traceback
import warnings
from contextlib import contextmanager
from pathlib import Path

import tracer
from tracer import _faults

ROOT = Path(__file__).parent.parent
SECONDS_TO_A_HANG = 600


@tracer.builds
class Node:
    """The op of the smallest engine."""

    def __init__(self, work, *inputs):
        self.work, self.inputs = work, inputs


@tracer.runs("node")
def evaluate(node):
    return node.work(*[evaluate(given) for given in node.inputs])


def fail(error=None):
    raise ValueError("failed") if error is None else error


def caught(function, *args, **keywords):
    """The exception that a call raises."""
    try:
        function(*args, **keywords)
    except BaseException as error:
        return error
    raise AssertionError(f"{function} raised nothing")


def note_of(error):
    """The report on an exception, which its printed traceback must show once."""
    report = tracer.explain(error)
    assert report is not None
    printed = "".join(traceback.format_exception(error, chain=False))
    if isinstance(error, BaseExceptionGroup):
        printed = printed.replace("\n  | ", "\n")
    assert printed.count(str(report)) == 1, printed
    return str(report)


def lines_of(origin):
    """The source line of each frame that an origin shows, outermost first."""
    return [frame.line for frame in origin.frames()]


def blamed_line(error):
    """The innermost source line of the origin that is certainly to blame."""
    return lines_of(tracer.explain(error).origin)[-1]


def eager_frames(error, filename):
    """The text that Python prints for the frames of a traceback that are in one file."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(filename)]
    return "".join(traceback.StackSummary(frames).format())


def write_source(path, source):
    """Writes bytes as they are, and text dedented."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(source if isinstance(source, bytes) else textwrap.dedent(source).lstrip("\n").encode())
    return path


def run_python(*words, cwd=None, **environment):
    """Runs this interpreter with the checkout on its path."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = os.environ | {"PYTHONPATH": path, "PYTHON_COLORS": "0"} | environment
    command = [sys.executable, *map(str, words)]
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", cwd=cwd, env=variables, timeout=SECONDS_TO_A_HANG
    )


def wait_until(is_done, describe=lambda: "it never came true"):
    deadline = time.monotonic() + SECONDS_TO_A_HANG
    while not is_done():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.02)


def free_port():
    """A loopback port for a server that cannot inherit a socket.

    A port that was merely closed could be given to another test before the server binds it. This one is
    left in TIME_WAIT, so for a minute only a socket that asks for it by number, with SO_REUSEADDR, gets it.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()  # the side that closes first is the one that waits
        return listener.getsockname()[1]


@contextmanager
def warns_once(*fragments):
    """Expects exactly one warning from the tracer, which holds each fragment."""
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        yield
    messages = [str(warning.message) for warning in seen]
    assert len(messages) == 1, messages
    assert all(fragment in messages[0] for fragment in fragments), messages
    _faults.said.remove(messages[0])
