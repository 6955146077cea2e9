"""Runs each program under `python` and under `python -m tracer run`, and compares the two."""

import os
import py_compile
import signal
import subprocess
import sys
import zipfile
from importlib.util import MAGIC_NUMBER
from textwrap import dedent

import pytest

DESCRIBE = """\
import atexit, sys

def describe(when):
    print(when, sys.argv, sys.path, vars(sys.modules["__main__"]) is globals())
    for key, value in globals().items():
        if key == "__spec__" and value:
            value = value.name, value.origin, value.parent, type(value.loader)
        elif key == "__loader__":
            value = type(value), vars(value).get("name"), vars(value).get("path")
        elif callable(value):
            value = value.__name__
        print(key, repr(value))

describe("running")
atexit.register(describe, "at exit")
"""
FAIL = "def fail():\n    return 1 / 0\nfail()\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)


def write(path, content):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb") as file:
        file.write(content if isinstance(content, bytes) else dedent(content).encode())


def run_both(*words, python_flags=(), stdin="", stderr=subprocess.PIPE):
    """Checks that the launcher and the interpreter give one result, and returns it."""
    plain, traced = (
        subprocess.run(
            [sys.executable, *python_flags, *launcher, *words],
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            errors="backslashreplace",
        )
        for launcher in ([], ["-m", "tracer", "run"])
    )
    assert traced.stderr == plain.stderr
    assert traced.stdout == plain.stdout
    assert traced.returncode == plain.returncode
    return traced


def run_script(source, **how):
    write("script.py", source)
    return run_both("script.py", **how)


def write_every_form(source):
    for path in ("app/__main__.py", "app/tool.py", "dé jà/mon modèle.py"):
        write(path, source)
    write("app/__init__.py", "import sys; print('importing', sys.argv, list(vars(sys.modules['__main__'])))")
    os.symlink("app/tool.py", "link.py")
    py_compile.compile("app/tool.py", "tool.pyc", doraise=True)
    py_compile.compile("app/tool.py", "bytecode", doraise=True)
    with zipfile.ZipFile("app.zip", "w") as archive:
        archive.writestr("__main__.py", source)


FORMS = [["app/tool.py"], ["tool.pyc"], ["app"], ["app.zip"], ["-m", "app.tool"]]
SPELLINGS = [
    ["./app/../app/tool.py"],
    ["dé jà/mon modèle.py"],
    ["link.py"],
    ["bytecode"],
    ["app/"],
    ["-m", "app"],
    ["-mapp.tool"],
    ["--", "app/tool.py"],
]


@pytest.mark.parametrize("program", FORMS + SPELLINGS, ids=" ".join)
def test_argv_path_and_main(program):
    write_every_form(DESCRIBE)
    result = run_both(*program, "--help", "--full", "-m", "--", "", "é è")
    assert result.returncode == 0
    assert "at exit" in result.stdout


@pytest.mark.parametrize("flags", [[], ["-P"]])
@pytest.mark.parametrize("ending, status", [("", 0), (FAIL, 1), ("def broken(:", 1), ("sys.exit(3)", 3)])
def test_a_command_and_standard_input(flags, ending, status):
    source = DESCRIBE + ending
    how = {"python_flags": flags, "stderr": subprocess.STDOUT}
    assert run_both("-c", source, "--full", "é", **how).returncode == status
    assert run_both("-", "--full", "é", stdin=source, **how).returncode == status


def test_a_command_may_be_joined_or_indented_and_may_read_its_input():
    assert run_both("-cprint(input())", stdin="é\n").stdout == "é\n"
    run_both("-c", "\n    print(1)\n    print(2)")


def test_absolute_path_and_current_folder():
    write("__main__.py", DESCRIBE)
    assert run_both(os.path.abspath("__main__.py")).returncode == 0
    assert run_both(".").returncode == 0


@pytest.mark.parametrize("flag", ["-P", "-I"])
@pytest.mark.parametrize(
    "program, status", [(["app/tool.py"], 0), (["app"], 0), (["-m", "app"], 1), (["-m", "site"], 0)], ids=str
)
def test_safe_path(flag, program, status):
    write_every_form(DESCRIBE)
    assert run_both(*program, python_flags=[flag]).returncode == status


@pytest.mark.parametrize("program", FORMS, ids=" ".join)
def test_uncaught_exception_and_its_place_in_the_output(program):
    write_every_form(DESCRIBE + FAIL)
    result = run_both(*program, stderr=subprocess.STDOUT)
    assert result.returncode == 1
    assert "ZeroDivisionError" in result.stdout


@pytest.mark.parametrize(
    "source",
    [
        pytest.param("\ufeffprint('é')\n".encode(), id="BOM"),
        pytest.param(b"print('''\xc3\xa9\r\n''')\r\n", id="CRLF"),
        pytest.param("# coding: latin-1\nprint('é')\n".encode("latin-1"), id="coding line"),
        pytest.param("if True:\n    print('é')".encode(), id="no last newline"),
    ],
)
def test_source_encodings(source):
    assert run_script(source).stdout.strip() == "é"


def test_script_inherits_no_future_import():
    assert run_script("def f(x: int): ...\nprint(f.__annotations__)").stdout == "{'x': <class 'int'>}\n"


def test_optimisation_flag_applies():
    assert run_script("assert False", python_flags=["-O"]).returncode == 0


def test_syntax_warning():
    assert run_script("print(1 is 1)\n").stderr.count("SyntaxWarning") == 1


@pytest.mark.parametrize(
    "source", [b"x = 1\ny = = 2\n", b"x = (1,\n", b"if x:\npass\n", b"return\n", b"x = 1\ny = 2\0 + 3\n"]
)
def test_syntax_error(source):
    result = run_script(source)
    assert result.returncode == 1
    assert result.stderr.startswith("  File ")


@pytest.mark.parametrize("content", [b"not bytecode at all", MAGIC_NUMBER + bytes(20)], ids=["magic", "code"])
def test_broken_bytecode(content):
    write("broken.pyc", content)
    assert run_both("broken.pyc").stderr.startswith("RuntimeError: Bad ")


@pytest.mark.parametrize(
    "program, status", [(["missing.py"], 2), (["-m", "missing"], 1), (["."], 1)], ids=str
)
def test_missing_program(program, status):
    result = run_both(*program)
    assert result.returncode == status
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("code, status", [("", 0), ("0", 0), ("3", 3), ("'no luck'", 1), ("(1, 2)", 1)])
def test_system_exit(code, status):
    assert run_script(DESCRIBE + f"sys.exit({code})").returncode == status


def test_keyboard_interrupt_kills_by_sigint():
    result = run_script(DESCRIBE + "raise KeyboardInterrupt")
    assert result.returncode == -signal.SIGINT


def test_last_exception_is_set_before_atexit():
    source = """\
        import atexit, sys, traceback

        @atexit.register
        def look_back():
            print(repr(sys.last_exc), sys.excepthook is sys.__excepthook__)
            traceback.print_tb(sys.last_traceback)
            traceback.print_tb(sys.last_exc.__traceback__)

        raise KeyError(1) from OSError(2)
    """
    assert run_script(source).stdout == "KeyError(1) True\n"


@pytest.mark.parametrize("ending, status", [("pass", 1), ("raise OSError('hook')", 1), ("sys.exit(7)", 7)])
def test_programs_own_excepthook(ending, status):
    hook = f"""\
        import traceback

        def hook(kind, error, tb):
            describe("hooked")
            print(sys.excepthook is hook, sys.exception(), error.__traceback__ is tb)
            traceback.print_tb(tb)
            {ending}

        sys.excepthook = hook
    """
    result = run_script(DESCRIBE + dedent(hook) + FAIL)
    assert result.returncode == status
    assert "hooked" in result.stdout


@pytest.mark.parametrize("change", ["del sys.excepthook", "sys.excepthook = None", "sys.stdout.close()"])
def test_broken_sys(change):
    assert "ZeroDivisionError" in run_script(f"import sys\n{change}\n{FAIL}").stderr


@pytest.mark.parametrize("ending", ["", "raise SystemExit(3)"])
def test_interactive_prompt_sees_the_programs_names(ending):
    result = run_script(f"answer = 42\n{ending}", python_flags=["-i", "-q"], stdin="print(answer)\n")
    assert result.stdout == "42\n"


def test_program_reads_stdin():
    assert run_script("print(input().upper())", stdin="hello\n").stdout == "HELLO\n"


def test_thread_outlives_main_and_globals_are_finalised():
    source = """\
        import pickle, threading

        class Noisy:
            def __del__(self):
                print("freed")

        def linger():
            threading.main_thread().join()
            print(b"__main__" in pickle.dumps(kept))

        kept = Noisy()
        threading.Thread(target=linger).start()
    """
    assert run_script(source).stdout == "True\nfreed\n"


@pytest.mark.parametrize("program", [["work.py"], ["-m", "work"]], ids=" ".join)
def test_multiprocessing_spawn(program):
    source = """\
        import multiprocessing, sys

        def greet():
            print(__name__, __spec__ and __spec__.name, sys.argv, sys.path)

        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=greet)
            child.start()
            child.join()
    """
    write("work.py", source)
    assert run_both(*program).stdout.startswith("__mp_main__")


@pytest.mark.parametrize("folder", [".", "elsewhere"])
def test_users_files_are_not_hidden(folder):
    names = ["queue", "argparse", "executor", "typing", "joblib", "trio", "matplotlib"]
    for name in names:
        write(f"{folder}/{name}.py", f"print('my {name}')")
    write(f"{folder}/script.py", f"print('start')\nimport {', '.join(names)}")
    assert run_both(f"{folder}/script.py").stdout.splitlines() == ["start", *(f"my {name}" for name in names)]
