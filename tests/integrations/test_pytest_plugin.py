import os

import pytest

from tests.support import run_python, write_source
from tracer._capture.core import CORE_NAME

TESTS = """
    import pytest
    import executor

    @pytest.fixture
    def total():
        return executor.asarray([1, 2]) + executor.asarray([1, 2, 3])

    def test_fails(total):
        try:
            total.compute()
        except ValueError as error:
            raise RuntimeError("wrapped") from error

    def test_matches(total):
        with pytest.raises(ValueError, match=r"^operands [^\\n]* $"):
            total.compute()
"""


@pytest.mark.parametrize("flags", [["--tracer"], ["-o", "tracer=true"], ["--tracer", "-n", "1"]])
def test_the_origin_is_a_section_and_no_note(tmp_path, flags):
    write_source(tmp_path / "test_it.py", TESTS)
    stdout = run_python("-m", "pytest", "-q", *flags, cwd=tmp_path).stdout
    section = stdout.partition("origin of the ValueError")[2]
    assert "1 failed, 1 passed" in stdout and stdout.count("was built here") == 1
    assert section.count('File "') == 1 and "return executor.asarray([1, 2]) +" in section


def test_a_captured_log_has_the_origin_of_a_lost_task(tmp_path):
    source = """
        import asyncio
        async def job():
            raise KeyError
        async def main():
            asyncio.create_task(job())
            await asyncio.sleep(0.01)
        def test_it():
            asyncio.run(main())
            assert False
    """
    write_source(tmp_path / "test_it.py", source)
    stdout = run_python("-m", "pytest", "--tracer", cwd=tmp_path).stdout
    assert "the task job, was built here:" in stdout.partition("Captured log")[2]


def test_it_imports_nothing_unless_asked(tmp_path):
    source = """
        import sys
        def test_it():
            assert "_op_tracer_pytest" in sys.modules
            assert not {"tracer", "_op_tracer"} & set(sys.modules)
    """
    write_source(tmp_path / "test_it.py", source)
    assert "1 passed" in run_python("-m", "pytest", "-q", cwd=tmp_path).stdout


def test_pytest_under_the_launcher_has_no_warning(tmp_path):
    write_source(tmp_path / "test_it.py", "def test_it():\n    assert True\n")
    assert run_python("-m", "tracer", "run", "pytest", "-W", "error", cwd=tmp_path).returncode == 0


@pytest.mark.skipif(CORE_NAME != "c" or os.name != "posix", reason="only the C core reports crashes")
@pytest.mark.parametrize("words", [["pytest", "--tracer"], ["tracer", "run", "-m", "pytest"]])
def test_the_origin_of_a_crash_gets_past_the_capture(tmp_path, words):
    source = """
        import ctypes, resource
        from tests.support import Node, evaluate
        def test_it():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            evaluate(Node(lambda: ctypes.string_at(0)))
    """
    write_source(tmp_path / "test_it.py", source)
    assert "The failing operation, Node, was built here:" in run_python("-m", *words, cwd=tmp_path).stderr
