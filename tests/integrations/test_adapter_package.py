"""The package of docs/writing-an-adapter.md, before and after pip has installed it."""

import os
import re
import shutil
import tomllib
from importlib.util import find_spec

import pytest

from tests.installing import build_wheel, install
from tests.support import ROOT, run_python

EXAMPLE = ROOT / "examples" / "adapter"
PAGE = (ROOT / "docs/writing-an-adapter.md").read_text(encoding="utf-8")
BEFORE, AFTER = re.findall(r"(?s)```console\n\$ ([^\n]* report\.py)\n\.\.\.\n(.*?)```", PAGE)


def wheel_of(package, folder):
    """What its pyproject.toml declares, for an environment that has no build backend."""
    settings = tomllib.loads((package / "pyproject.toml").read_text(encoding="utf-8"))
    files = {
        f"{name}.py": (package / f"{name}.py").read_text()
        for name in settings["tool"]["setuptools"]["py-modules"]
    }
    lines = []
    for group, entries in settings["project"]["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {value}" for name, value in entries.items())]
    return build_wheel(folder, settings["project"]["name"].replace("-", "_"), files, "\n".join(lines))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    package = shutil.copytree(EXAMPLE / "batches-tracing", folder / "source")
    source = package if find_spec("setuptools") else wheel_of(package, folder)
    install(folder / "site-packages", folder, "--no-deps", "--no-build-isolation", source)
    return folder / "site-packages"


def run(*words, path):
    return run_python(*words, cwd=EXAMPLE, PYTHONPATH=os.pathsep.join(map(str, [ROOT, *path])))


def as_the_page_shows(done):
    return re.sub(r"(?m)^ +[~^]+\n", "", done.stderr.replace(f"{EXAMPLE}/", ""))


def test_before_it_is_installed_it_must_be_named():
    command, shown = BEFORE
    variable, _, *words = command.split()
    path = [variable.removeprefix("PYTHONPATH=")]
    assert as_the_page_shows(run(*words, path=path)).endswith(shown)
    assert run("-m", "tracer", "adapters", "batches_tracing", path=path).stdout.endswith(" fit\n")
    assert run("-m", "tracer", "run", "report.py", path=path).stderr.endswith("base 10: 'ten'\n")


def test_installed_it_needs_no_flag(site):
    command, shown = AFTER
    assert as_the_page_shows(run(*command.split()[1:], path=[site])).endswith(shown)


def test_it_is_known_by_its_engines_name(site):
    assert re.search(r"(?m)^batches .* fit$", run("-m", "tracer", "adapters", "batches", path=[site]).stdout)
    assert (
        "was built here:" in run("-m", "tracer", "run", "--adapters=batches", "report.py", path=[site]).stderr
    )


def test_it_is_loaded_only_once_its_engine_is(site):
    program = """
import sys, tracer
with tracer.trace():
    print("batches_tracing" in sys.modules)
    import batches
    print(sys.modules["batches_tracing"].__file__)
"""
    assert run("-c", program, path=[site]).stdout.split("\n")[:2] == [
        "False",
        str(site / "batches_tracing.py"),
    ]
