"""The start-up hooks and the command, in a virtual environment that has the checkout on its path.

.ci/packages tests what needs pip.
"""

import os
import pickle
import shutil
import subprocess
import sysconfig
import tomllib
import venv

import pytest

import _op_tracer_start
import tracer
from tests.support import ROOT, write_source
from tracer._render.settings import is_switched_off, is_switched_on

FAILS = """
import threading

def start_worker():
    worker = threading.Thread(target=lambda: 1 / 0)
    worker.start()
    worker.join()

start_worker()
"""
HOOKS = ["op-tracer.pth"]
WAYS = ["TRACER=1", "op-tracer run"]


class Installation:
    def __init__(self, folder):
        venv.create(folder / "env", symlinks=True)
        self.python = folder / "env/bin/python"
        self.project = folder / "mon projet é"
        self.project.mkdir()
        (self.site,) = folder.glob("env/lib/python*/site-packages")
        write_source(self.site / "checkout.pth", f"{ROOT}\n{sysconfig.get_path('purelib')}\n")
        for hook in HOOKS:
            shutil.copy(ROOT / "tracer" / hook, self.site)
        scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
        module, function = scripts["op-tracer"].split(":")
        source = f"from {module} import {function}\n{function}()"
        self.command = write_source(folder / "env/bin/op-tracer", source)

    def write(self, name, source):
        return write_source(self.project / name, source)

    def run(self, *words, **environment):
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        variables = inherited | {"PYTHON_COLORS": "0"} | environment
        command = [self.python, *words]
        return subprocess.run(command, cwd=self.project, env=variables, capture_output=True, text=True)

    def trace(self, way, *words):
        if way == "TRACER=1":
            return self.run(*words, TRACER="1")
        return self.run(self.command, "run", *words)


@pytest.fixture
def installed(tmp_path):
    return Installation(tmp_path)


def was_explained(text):
    return "in start_worker" in text.partition("was built here:")[2] and "TracerWarning" not in text


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("program", [["main.py"], ["-m", "main"]], ids=" ".join)
@pytest.mark.parametrize("file", ["tracer.py", "tracer/__init__.py"])
def test_a_project_keeps_its_own_tracer(installed, way, program, file):
    installed.write(file, "NAME = 'mine'")
    installed.write("main.py", "import tracer\nprint(tracer.NAME)" + FAILS)
    done = installed.trace(way, *program)
    assert done.stdout == "mine\n" and was_explained(done.stderr)


@pytest.mark.parametrize("way", WAYS)
def test_also_in_a_folder_that_it_adds_later_and_with_modules_named_like_ours(installed, way):
    for name in ("__init__", "adapters", "_start"):
        installed.write(f"src/tracer/{name}.py", f"print('my {name}')")
    source = "import sys\nsys.path.insert(0, 'src')\nimport tracer.adapters, tracer._start"
    done = installed.trace(way, installed.write("main.py", source + FAILS))
    assert done.stdout == "my __init__\nmy adapters\nmy _start\n" and was_explained(done.stderr)


def test_and_in_its_subprocesses(installed):
    installed.write("tracer.py", "print('mine')")
    installed.write("child.py", "import tracer" + FAILS)
    installed.write("main.py", "import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'])")
    done = installed.trace("op-tracer run", "--subprocesses", "main.py")
    assert done.stdout == "mine\n" and was_explained(done.stderr)


def test_and_under_the_pytest_plugin(installed):
    installed.write("tracer.py", "NAME = 'mine'")
    source = """
        import concurrent.futures, tracer

        def test_it():
            assert tracer.NAME == "mine"
            with concurrent.futures.ThreadPoolExecutor() as pool:
                job = pool.submit(lambda: 1 / 0)
            job.result()
    """
    installed.write("test_it.py", source)
    words = ["-m", "pytest", "-p", "_op_tracer_pytest", "--tracer", "-W", "error"]
    stdout = installed.run(*words, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout
    assert "job = pool.submit" in stdout.partition("origin of the ZeroDivisionError")[2]


ONE_TRACER = """
import concurrent.futures, importlib, pickle
import tracer, _op_tracer

for name in ("_shadows", "_render.frames", "adapters.futures", "_start.listing", "_capture.core"):
    assert importlib.import_module(f"tracer.{name}") is importlib.import_module(f"_op_tracer.{name}"), name
assert all(getattr(tracer, name) is getattr(_op_tracer, name) for name in tracer.__all__)
assert tracer.__name__ == "tracer" and tracer.options().hide == ("json",)
with open("origin.pickle", "wb") as file:
    pickle.dump(tracer.capture(), file)
"""


@pytest.mark.parametrize("way", [*WAYS, "python -m tracer run", "both"])
def test_a_program_that_imports_ours_gets_the_one_that_is_tracing(installed, way):
    installed.write("main.py", ONE_TRACER)
    launcher = ["-m", "tracer", "run", "--hide=json"]
    words = {"TRACER=1": [], "op-tracer run": [installed.command, *launcher[2:]]}.get(way, launcher)
    variables = {"TRACER": "1", "TRACER_OPTIONS": "--hide json"} if way in ("TRACER=1", "both") else {}
    done = installed.run(*words, "main.py", **variables)
    assert (done.returncode, done.stderr) == (0, "")
    stored = (installed.project / "origin.pickle").read_bytes()
    origin = pickle.loads(stored)
    assert b"_op_tracer" not in stored
    assert isinstance(origin, tracer.Origin) and "tracer.capture()" in origin.format()


def test_python_m_tracer_says_when_it_runs_the_projects_module(installed):
    own = installed.write("tracer.py", "print('mine')")
    done = installed.run("-m", "tracer", "run", "main.py")
    (line,) = done.stderr.splitlines()
    assert done.stdout == "mine\n" and str(own) in line and "op-tracer run" in line
    assert installed.run("-m", "tracer", "run", "main.py", TRACER="0").stderr == ""
    assert installed.run("-m", "tracer", "serve").stderr == ""
    assert installed.run("tracer.py", "run").stderr == ""


def test_python_m_tracer_leaves_the_name_to_a_module_beside_the_script(installed):
    installed.write("app/tracer.py", "NAME = 'mine'")
    installed.write("app/main.py", "import sys, tracer\nprint(tracer.NAME, __debug__, sys.argv)" + FAILS)
    done = installed.run("-O", "-m", "tracer", "run", "--full", "app/main.py", "-x")
    assert done.stdout == "mine False ['app/main.py', '-x']\n" and was_explained(done.stderr)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("program", [["app/main.py"], ["app"], ["-m", "main"]], ids=" ".join)
def test_a_project_keeps_its_files_named_like_standard_modules(installed, way, program):
    folder = "." if "-m" in program else "app"
    names = ["token", "ast", "argparse", "shlex", "gettext", "json"]
    for name in names:
        installed.write(f"{folder}/{name}.py", "print(__name__)")
    for name in ("main", "__main__"):
        installed.write(f"{folder}/{name}.py", f"import {', '.join(names)}")
    done = installed.trace(way, *program)
    assert (done.stdout.split(), done.stderr) == (names, "")


@pytest.mark.parametrize(
    ("value", "means"),
    [(value, "on") for value in (*_op_tracer_start.ON, "True", "1 ")]
    + [(value, "off") for value in (*_op_tracer_start.OFF, "FALSE")]
    + [("jaeger", "nothing")],
)
def test_the_variable_takes_the_usual_words_for_on_and_off(installed, monkeypatch, value, means):
    monkeypatch.setenv("TRACER", value)
    assert (is_switched_on(), is_switched_off()) == (means == "on", means == "off")
    installed.write("main.py", FAILS)
    assert was_explained(installed.run("main.py").stderr) == (means == "on")
    assert was_explained(installed.trace("op-tracer run", "main.py").stderr) == (means != "off")


def test_an_untraced_process_loads_nothing_of_ours(installed):
    assert "tracer" not in installed.run("-c", "import sys; print(*sys.modules)").stdout


def test_no_version_warns_of_the_hook(installed):
    """Python 3.15 deprecates import lines in a .pth file, but says so only under `-v`."""
    done = installed.run("-X", "dev", "-W", "error", installed.write("main.py", FAILS), TRACER="1")
    assert "was built here:" in done.stderr
    assert not [line for line in done.stderr.splitlines() if "op-tracer" in line and "deprecated" in line]


def test_subprocesses_is_refused_where_the_hooks_are_not_read(installed, tmp_path):
    target = tmp_path / "target"
    target.mkdir()
    for hook in HOOKS:
        shutil.move(installed.site / hook, target)
    installed.write("main.py", "print('ran')")
    words = ["-m", "tracer", "run", "--subprocesses", "main.py"]
    done = installed.run(*words, PYTHONPATH=str(target))
    assert (done.returncode, done.stdout) == (2, "") and "--target" in done.stderr
    write_source(installed.site / "sitecustomize.py", f"import site\nsite.addsitedir({str(target)!r})")
    assert installed.run(*words).stdout == "ran\n"
