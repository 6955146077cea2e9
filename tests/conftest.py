"""Fixtures for every test. A fault in the tracer, which a program would only be warned of, fails a test."""

import gc
import importlib
import os
import signal
import sys

import pytest

import tracer
from tests.support import ROOT, run_python, write_source
from tracer import _faults

# The tests start hundreds of processes, and each would compile the tracer and pytest's plugins again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.setdefault("PYTEST_ADDOPTS", "-p no:zarr")  # each child pytest would import it
# A shell starts a background job with Ctrl-C ignored, and the tests' own processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Or every collection of garbage would walk all the engines that the tests have imported."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs a `fresh_process` test in a new pytest, away from other tests' threads, garbage and caches."""
    if not pyfuncitem.get_closest_marker("fresh_process") or "TRACER_TEST_IS_ALONE" in os.environ:
        return None
    words = ["-m", "pytest", "-q", "-m", "fresh_process", "-p", "no:cacheprovider", pyfuncitem.nodeid]
    done = run_python(*words, cwd=ROOT, TRACER_TEST_IS_ALONE="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
    return True


@pytest.fixture(autouse=True)
def no_tracer_faults():
    _faults.said.clear()
    yield
    assert not _faults.said, "the tracer had a fault; if that is expected, use tests.support.warns_once"


@pytest.fixture
def traced():
    with tracer.trace() as trace:
        yield trace


@pytest.fixture
def importable(tmp_path, monkeypatch):
    """Puts tmp_path on sys.path for one test. Gives a function that writes a module there."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    packages = set()

    def write(name, source):
        packages.add(name.partition(".")[0])
        path = write_source(tmp_path / f"{name.replace('.', '/')}.py", source)
        importlib.invalidate_caches()
        return path

    yield write
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]


@pytest.fixture
def load(importable):
    """Gives a function that writes a module and imports it."""

    def write_and_import(name, source):
        importable(name, source)
        return importlib.import_module(name)

    return write_and_import
