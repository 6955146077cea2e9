"""owner_of: an engine's file, a library's or the program's."""

import json
import os
import shutil
import sys

import pytest

import tracer
from tests.installing import build_wheel, install
from tests.support import run_python, write_source

ASK = "import tracer\nprint(tracer.owner_of(__file__))\n"
CALLS = "def call(work):\n    return work()\n"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    wheels = tmp_path_factory.mktemp("wheels")
    build_wheel(
        wheels, "indexed", {"indexed/__init__.py": CALLS, "indexed/__main__.py": ASK, "single.py": ""}
    )
    build_wheel(wheels, "tornado", {"tornado/__init__.py": ""})
    local = build_wheel(wheels, "local_app", {"app/__init__.py": ""})
    forged = build_wheel(wheels, "forged", {"forged/__init__.py": ""})
    install(wheels / "target", wheels, "indexed", "tornado", local, forged)
    # What conda leaves: the package was built from a folder, and conda put it here.
    (wheels / "target/forged-1.0.dist-info/INSTALLER").write_text("conda")
    return wheels / "target"


@pytest.fixture(params=["site-packages", "dist-packages", "my dépendances"])
def folder(request, installed, tmp_path, importable, monkeypatch):
    """The last is no site folder, as after `pip install --target`."""
    folder = shutil.copytree(installed, tmp_path / request.param)
    monkeypatch.syspath_prepend(folder)
    return folder


def owner(path):
    return tracer.owner_of(str(path))


def test_the_standard_library_the_tracer_and_the_test_runner_are_engines():
    for filename in (json.__file__, tracer.__file__, pytest.__file__, "<frozen importlib._bootstrap>"):
        assert owner(filename) == "engine"


@pytest.mark.parametrize("filename", [__file__, "<string>", "<stdin>", "", "app.py", "/no/such\0file.py"])
def test_any_other_file_is_the_programs(filename):
    assert owner(filename) == "program"


def test_only_a_file_name_or_an_origin_has_an_owner():
    with pytest.raises(TypeError, match="a file name or an Origin, not a module"):
        tracer.owner_of(json)


def test_what_came_from_an_index_is_a_library(folder):
    assert owner(folder / "indexed/__init__.py") == owner(folder / "single.py") == "library"


def test_what_came_from_a_file_is_the_programs(folder):
    assert owner(folder / "app/__init__.py") == "program"


@pytest.mark.parametrize(
    "source",
    [{"url": "file:///src/app", "dir_info": {}}, {"url": "file:///src/app.git", "vcs_info": {"vcs": "git"}}],
)
def test_what_came_from_a_folder_or_from_git_is_the_programs(folder, source):
    (folder / "indexed-1.0.dist-info/direct_url.json").write_text(json.dumps(source))
    assert owner(folder / "indexed/__init__.py") == owner(folder / "single.py") == "program"


def test_what_conda_installed_is_a_library(folder):
    assert (folder / "forged-1.0.dist-info/direct_url.json").exists()
    assert owner(folder / "forged/__init__.py") == "library"


def test_an_installed_engine_is_one_in_any_folder(folder):
    code = "import tornado, tracer; print(tracer.owner_of(tornado.__file__))"
    path = os.pathsep.join([str(folder), os.path.dirname(tracer.__path__[0])])
    assert run_python("-c", code, PYTHONPATH=path).stdout == "engine\n"


@pytest.mark.parametrize("name", ["coverage", "numpy", "dask"])
def test_the_programs_module_may_have_the_name_of_a_tool_or_an_engine(tmp_path, name):
    write_source(tmp_path / f"{name}.py", ASK)
    ran = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", f"import {name}\n{ASK}"))
    assert ran.stdout == "program\nprogram\n"


@pytest.mark.parametrize("launcher", [[], ["-m", "tracer", "run"]])
def test_a_library_that_is_run_as_main_is_the_program(folder, launcher):
    assert run_python(*launcher, "-m", "indexed", cwd=folder).stdout == "program\n"


@pytest.mark.parametrize("entry", ["deps", "./deps", "deps/", "{root}/deps/", "{root}/deps/../deps"])
def test_a_target_folder_is_known_however_the_path_spells_it(installed, tmp_path, entry):
    shutil.copytree(installed, tmp_path / "deps")
    code = "import sys, tracer; sys.path.insert(0, sys.argv[1])\n"
    code += "import single; print(tracer.owner_of(single.__file__))"
    assert run_python("-c", code, entry.format(root=tmp_path), cwd=tmp_path).stdout == "library\n"


def test_the_programs_files_among_installed_ones_stay_its_own(installed, tmp_path, monkeypatch):
    folder = shutil.copytree(installed, tmp_path / "bundle")
    with open(folder / "indexed-1.0.dist-info/RECORD", "a") as record:
        record.write("../../bin/indexed,,\ntests/test_indexed.py,,\n")
    monkeypatch.syspath_prepend(folder)
    for name in ("handler.py", ".jobs/nightly.py", "tests/test_handler.py", "single/own.py"):
        assert owner(folder / name) == "program"
    assert owner(folder / "tests/test_indexed.py") == "library"


def test_a_namespace_that_a_library_shares_with_the_program(folder):
    for distribution, path in [("indexed", "company/auth.py"), ("local_app", "company/billing.py")]:
        with open(folder / f"{distribution}-1.0.dist-info/RECORD", "a") as record:
            record.write(f"{path},,\n")
    assert owner(folder / "company/auth.py") == "library"
    assert owner(folder / "company/billing.py") == "program"


def test_the_packages_of_an_adapter_are_an_engine_while_it_is_used(load):
    engine = load("in_house", "")
    with tracer.trace(adapters=[tracer.Adapter("mine", [], packages="in_house")]):
        assert owner(engine.__file__) == "engine"
    assert owner(engine.__file__) == "program"


def test_an_origin_belongs_to_whoever_asked_for_the_op(folder):
    import indexed

    del sys.modules["indexed"]
    assert tracer.owner_of(indexed.call(tracer.capture)) == "library"
    assert tracer.owner_of(indexed.call(lambda: tracer.capture())) == "program"
    assert tracer.owner_of(json.loads("{}", object_hook=lambda _: tracer.capture())) == "program"


@pytest.mark.parametrize("script", ["/srv/./venv/bin/celery", "/srv/app/../venv/bin/celery"])
def test_a_console_script_that_was_started_by_a_relative_path_is_a_librarys(script, monkeypatch):
    monkeypatch.syspath_prepend("/srv/venv/lib/python3/site-packages")
    assert tracer.owner_of(script) == "library"
    assert tracer.owner_of(script.replace("venv/", "")) == "program"
