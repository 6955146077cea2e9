"""The options, help and errors of `python -m tracer`."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import tracer
from tests.support import run_python, write_source
from tracer._capture.core import CORE_NAME

ENGINE = """\
class Node:
    def __init__(self, work):
        self.work = work

def evaluate(node):
    return node.work()
"""
MODEL = """\
import engine

def build():
    # beside the op
    return engine.Node(lambda: 1 / 0)
"""
SCRIPT = """\
import engine, model

node = model.build()
engine.evaluate(node)
"""
MARKS = ["--builds", "engine:Node", "--runs=engine:evaluate:node"]


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    # The program is not in the working folder, so its modules are found only through sys.path[0].
    monkeypatch.chdir(tmp_path)
    os.mkdir("app")
    for name, source in {"engine": ENGINE, "model": MODEL, "script": SCRIPT}.items():
        Path(f"app/{name}.py").write_text(source)


def python(*words, **environment):
    return subprocess.run(
        [sys.executable, *words], capture_output=True, text=True, env=os.environ | environment
    )


def command(*words, **environment):
    return python("-m", "tracer", *words, **environment)


def note_of(*flags):
    result = command("run", *MARKS, *flags, "app/script.py")
    assert result.returncode == 1
    assert "ZeroDivisionError" in result.stderr
    return result.stderr.partition("was built here:\n")[2]


def files_in(note):
    return [Path(path).name for path in re.findall(r'File "(.*?)"', note)]


@pytest.mark.parametrize("words", [["run", "-h"], ["run", "--full", "--help"]], ids=" ".join)
def test_help_lists_the_flags_of_the_manual(words):
    result = command(*words)
    manual = (Path(__file__).parents[2] / "docs/command-line.md").read_text()
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("usage: python -m tracer run")
    assert re.findall(r"^  (--[\w-]+)", result.stdout, re.M) == re.findall(r"^\| `(--[\w-]+)", manual, re.M)


@pytest.mark.parametrize("name", ["report", "adapters"])
def test_each_command_has_its_own_help(name):
    assert command(name, "--help").stdout.startswith(f"usage: python -m tracer {name}")
    assert f"python -m tracer {name}" in command("--help").stdout


def test_version_names_the_core():
    version = f"op-tracer {tracer.__version__}"
    assert command("--version", TRACER_CORE="python").stdout == f"{version} (Python core)\n"
    core = {"c": "C", "python": "Python"}[CORE_NAME]
    assert command("--version").stdout == f"{version} ({core} core)\n"


@pytest.mark.parametrize(
    "line, message",
    [
        ("", "no command given"),
        ("rnu app/script.py", "unknown command 'rnu'; did you mean run?"),
        ("--verison", "did you mean --version?"),
        ("app/script.py", "'run' must come before 'app/script.py'"),
        ("--full run app/script.py", "'run' must come before '--full'"),
        ("run", "nothing to run"),
        ("run --report ops.jsonl", "nothing to run"),
        ("run -m", "-m needs a value"),
        ("run --contxt=2 app/script.py", "unknown option '--contxt'; did you mean --context?"),
        ("run --no-propogate app/script.py", "did you mean --no-propagate?"),
        ("run python app/script.py", "leave out 'python'"),
        ("run .venv/bin/python3.13 -m app", "leave out '.venv/bin/python3.13'"),
        ("run -c", "-c needs a value: -c code"),
        ("run --context", "--context: expected one argument"),
        ("run --report= app/script.py", "--report: expected one argument"),
        ("run --hide --full app/script.py", "--hide: expected one argument"),
        ("run --context two app/script.py", "--context: expected a whole number, 0 or more, not 'two'"),
        ("run --context -1 app/script.py", "not '-1'"),
        ("run --full=yes app/script.py", "--full/--no-full: ignored explicit argument 'yes'"),
        ("run --adapters=, app/script.py", "--adapters: expected names with commas between them"),
        ("run --adapters nonesuch app/script.py", "nonesuch"),
        ("run --builds engine app/script.py", "engine"),
        ("run --runs engine:evaluate app/script.py", "engine:evaluate"),
        ("run missing.py", "can't open file"),
        ("run --version", "unknown option '--version'; see --help"),
        ("run -X dev app/script.py", "-X is an option of Python; put it before '-m tracer'"),
        ("reprot ops.jsonl", "did you mean report?"),
        ("report", "report needs a file"),
        ("report missing.jsonl", "cannot read 'missing.jsonl': No such file"),
        ("report app", "cannot read 'app'"),
        ("report app/script.py", "'app/script.py' holds no reports"),
    ],
)
def test_mistake_gets_one_line(line, message):
    result = command(*line.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert len(result.stderr.splitlines()) == 1
    assert message in result.stderr


def test_note_holds_only_the_programs_frames():
    assert files_in(note_of()) == ["script.py", "model.py"]


def test_full_hides_nothing_but_the_launcher():
    assert files_in(note_of("--full", "--hide", "model")) == ["script.py", "model.py"]


def test_repeated_flags_add_up():
    assert files_in(note_of("--hide", "model", "--hide=other")) == ["script.py"]


def test_context():
    assert "# beside the op" in note_of("--context", "1")


def test_report_without_notes():
    assert note_of("--no-notes", "--report", "reports.jsonl") == ""
    (line,) = Path("reports.jsonl").read_text().splitlines()
    assert "model.py" in str(json.loads(line))


def test_a_tilde_that_no_shell_has_expanded_means_the_home_folder():
    home = os.path.abspath("app")
    command("run", *MARKS, "app/script.py", TRACER_OPTIONS="--report ~/reports.jsonl", HOME=home)
    assert Path(home, "reports.jsonl").exists()


def test_switches_stay_in_force_until_the_process_ends():
    Path("late.py").write_text(
        "import atexit, tracer\n"
        "atexit.register(lambda: print(tracer.options().check_nan_inf, tracer.options().signals))"
    )
    assert command("run", "late.py").stdout == "False True\n"
    flags = ["--check-nan-inf", "--no-signals", "--adapters", "none"]
    assert command("run", *flags, "late.py").stdout == "True False\n"


def test_main_works_from_a_console_script():
    os.mkdir("bin")
    Path("bin/op-tracer").write_text("import sys\nfrom tracer.__main__ import main\nsys.exit(main())")
    result = python("bin/op-tracer", "run", "app/script.py")
    assert (result.returncode, result.stderr) == (1, python("app/script.py").stderr)


def test_a_windows_console_script_is_found_and_run():
    scripts = pytest.importorskip("pip._vendor.distlib.scripts")
    launcher = Path(scripts.__file__).with_name("t64.exe")
    if not launcher.exists():
        pytest.skip("this pip has no launcher for Windows")
    # As pip writes one: its launcher, a line that names Python, and a zip file.
    os.mkdir("bin")
    Path("bin/serve.exe").write_bytes(launcher.read_bytes() + b"#!C:\\Python\\python.exe\r\n")
    with zipfile.ZipFile("bin/serve.exe", "a") as archive:
        archive.writestr("__main__.py", "import sys, tracer; print(sys.argv[1:], tracer.options().full)")
    Path("bin/native.exe").write_bytes(launcher.read_bytes())
    for path in Path("bin").iterdir():
        path.chmod(0o755)
    windows = {"PATH": os.path.abspath("bin")}
    assert command("run", "--full", "serve.exe", "app:api", **windows).stdout == "['app:api'] True\n"
    assert "native.exe is no Python script" in command("run", "native.exe", **windows).stderr


@pytest.mark.parametrize(
    ("work", "warnings"), [("numpy.ones(2) * 2", 1), ("(executor.asarray(numpy.ones(2)) * 2).compute()", 0)]
)
def test_the_nan_check_says_so_if_nothing_could_be_checked(work, warnings, tmp_path):
    script = write_source(tmp_path / "app.py", f"import numpy, executor\nprint({work})\n")
    result = run_python("-m", "tracer", "run", "--check-nan-inf", script)
    assert (result.returncode, result.stdout) == (0, "[2. 2.]\n")
    assert result.stderr.count("found nothing to check") == warnings


def test_a_script_is_not_taken_for_the_report_file():
    result = command("run", *MARKS, "--report", "app/model.py", "app/script.py")
    assert result.returncode == 2 and "--report would write into app/model.py" in result.stderr
    assert Path("app/model.py").read_text() == MODEL
