"""A printed note has colours exactly when Python's traceback has them."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import run_python, write_source
from tracer._render.colours import as_python, without_colours

pytestmark = pytest.mark.skipif(sys.version_info < (3, 13), reason="Python colours tracebacks from 3.13")

PROGRAM = """
    import concurrent.futures, logging, sys, tracer

    def start(pool):
        return pool.submit(int, "ten")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        job = start(pool)
    try:
        job.result()
    except ValueError as error:
        logging.basicConfig(filename="log.txt")
        logging.exception("failed")
        open("kept.txt", "w").write(f"{tracer.explain(error)}{getattr(error, '__notes__', '')}")
        raise
"""


@pytest.fixture
def program(tmp_path):
    return write_source(tmp_path / "main.py", PROGRAM)


@pytest.mark.parametrize("flags", [[], ["--notes=attached"], ["--context=1"], ["--report=report.jsonl"]])
def test_only_the_printed_note_gains_escapes(program, tmp_path, flags):
    command = "-m", "tracer", "run", *flags, program
    coloured = run_python(*command, cwd=tmp_path, PYTHON_COLORS="1").stderr
    files = [path for path in tmp_path.iterdir() if path.suffix in (".txt", ".jsonl")]
    assert len(files) >= 2 and all("was built here" in path.read_text() for path in files)
    assert not any(re.search(r"\x1b|\\u001b|\\x1b", path.read_text()) for path in files)
    assert "\x1b[35m4\x1b[0m" in coloured.partition("was built here:")[2]
    assert without_colours(coloured) == run_python(*command, cwd=tmp_path).stderr


def test_a_frame_has_the_colours_that_python_gives_it(tmp_path):
    source = """
        import executor as np
        def f(x):
            return [x + x[:2]]
        [y] = f(np.asarray([1, 2, 3]))
        y.compute()
    """
    path = write_source(tmp_path / "main.py", source)
    traced = run_python("-m", "tracer", "run", path, PYTHON_COLORS="1").stderr.partition("was built here:")[2]
    write_source(path, source.replace("executor", "numpy"))
    eager = run_python(path, PYTHON_COLORS="1").stderr.splitlines()[1:-1]
    assert len(eager) == 6 and all(line in traced for line in eager)


@pytest.mark.parametrize(
    "variables, is_coloured", [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_on_a_terminal(program, tmp_path, variables, is_coloured):
    environment = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "tracer", "run", program]
    with subprocess.Popen(
        command, stderr=terminal, cwd=tmp_path, env=environment | {"TERM": "xterm"} | variables
    ):
        os.close(terminal)
        printed = b""
        with pytest.raises(OSError), open(screen, "rb", buffering=0) as reader:  # Linux's end of a terminal
            while chunk := reader.read(4096):
                printed += chunk
    traceback, found, note = printed.partition(b"was built here:")
    assert found and (b"\x1b[" in traceback) == (b"\x1b[" in note) == is_coloured


def test_wide_letters_do_not_shift_the_colours():
    painted = as_python('    名 = "日本"; f(x)\n                 ~^^^')
    assert '"日本"; \x1b[31mf\x1b[0m\x1b[1;31m(x)\x1b[0m' in painted


def test_source_that_looks_like_carets_is_kept():
    note = '  File "a.py", line 3, in f\n    ^^^^\n    ^^^^\n    ~~~~\n    f(x)\n    ~^^^'
    assert without_colours(as_python(note)) == note
