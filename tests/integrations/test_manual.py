"""Runs the code that the manual shows."""

import inspect
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

import executor
import tracer
from tests.support import ROOT, SECONDS_TO_A_HANG, run_python, write_source

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if "```console\n$ python " in page.read_text(encoding="utf-8")]


def without_carets(text):
    """They differ between versions of Python."""
    return re.sub(r"(?m)^[ |]+[~^]+\n", "", text)


def matches(shown, printed):
    """In what a page shows, `...` stands for any text, and on a line of its own for any lines."""
    pattern = re.escape(without_carets(shown))
    pattern = re.sub(r"(?m)^(\\ )*\\\.\\\.\\\.\\\n", lambda _: r"(?:.*\n)*?", pattern)
    return re.fullmatch(pattern.replace(r"\.\.\.", ".*?"), without_carets(printed)) is not None


def test_an_example_that_has_gone_stale_is_noticed():
    assert matches("a\n...\nline ..., in f\n", "a\nb\nc\nline 3, in f\n")
    assert matches("...\n  f()\n", "  f()\n  ~^^\n")
    assert not matches("...\nline 4\n", "a\nline 3\n")
    assert not matches("a\n", "a\nb\n")


def output_of(command, folder):
    """Both streams, as a terminal shows them, with the paths of the example's files made short."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-u", *shlex.split(command)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path, "PYTHON_COLORS": "0", "MPLBACKEND": "agg", "COLUMNS": "80"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=SECONDS_TO_A_HANG,
    )
    return re.sub(r"(?m) +$", "", done.stdout.replace(f"{folder}{os.sep}", ""))


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_the_examples_print_what_the_page_shows(page, tmp_path):
    """A block that begins with `# name.py` is saved. One that begins with `$ python` is run."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for language, text in re.findall(r"(?s)```(\w*)\n(.*?)```", page.read_text(encoding="utf-8")):
        name = re.match(r"# ([\w./]+\.(py|toml))\n", text)
        if name:
            write_source(tmp_path / name[1], text)
            for module in re.findall(r"(?m)^(?:import|from) (\w+)", text):
                if not (tmp_path / f"{module}.py").exists() and find_spec(module) is None:
                    pytest.skip(f"{module} is not installed")
        elif language == "console" and text.startswith("$ python "):
            for session in re.split(r"(?m)^\$ python ", text)[1:]:
                command, _, shown = session.partition("\n")
                if (page.stem, command) == ("writing-an-adapter", "-m tracer run report.py"):
                    continue  # it needs an installed package, so test_adapter_package.py runs it
                printed = output_of(command, tmp_path)
                assert matches(shown, printed), f"python {command} printed:\n{printed}"


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"))


def test_writing_an_adapter_shows_the_example_as_it_is():
    """test_adapter_package.py runs the page's commands."""
    page = (ROOT / "docs/writing-an-adapter.md").read_text(encoding="utf-8")
    shown = dict(re.findall(r"(?s)This is `([^`]+)`:\n\n```\w+\n(.*?)```", page))
    assert len(shown) == 4
    assert shown == {name: (ROOT / "examples/adapter" / name).read_text(encoding="utf-8") for name in shown}


@pytest.mark.skipif(sys.version_info[:2] != (3, 13), reason="it is drawn with that version's colours")
def test_the_readmes_picture_is_current():
    drawn = runpy.run_path(str(ROOT / "docs/picture.py"))["picture"]()
    assert "was built here:" in drawn and drawn == (ROOT / "docs/note.svg").read_text(encoding="utf-8")


def test_sentry(tmp_path):
    pytest.importorskip("sentry_sdk")
    transport = """
import sentry_sdk

class Local(sentry_sdk.transport.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            print(event["exception"]["values"][0]["value"])
            print(event["threads"]["values"][1]["stacktrace"]["frames"][-1]["context_line"])
"""
    local = '"http://key@127.0.0.1:9/1", transport=Local(), auto_enabling_integrations=False'
    recipe = blocks("integrations.md", "python")[0].replace("dsn=...", local)
    program = """
import executor
parsed = executor.apply(int, "ten")
parsed.compute()
"""
    assert run_python(
        write_source(tmp_path / "main.py", transport + recipe + program)
    ).stdout.splitlines() == [
        "invalid literal for int() with base 10: 'ten'",
        'parsed = executor.apply(int, "ten")',
    ]


def test_the_path_of_one_failure_names_real_functions():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| `([\w/]+\.(?:py|c))` \| (`[^|]+`) \| .* \|$", page)
    assert len(rows) > 20
    for file, names in rows:
        folder = ROOT / "tracer/_capture/c" if file.endswith(".c") else ROOT / "tracer"
        source = (folder / file).read_text(encoding="utf-8")
        for name in re.findall(r"\w+", names):
            assert re.search(rf"(?m)(^|def |class ){name}\b", source), (file, name)


def test_every_public_name_and_option_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.parent.name == "docs")
    code = " ".join(re.findall(r"`[^`\n]+`", manual))
    options = [name.replace("_", "[-_]") for name in inspect.signature(tracer.Options).parameters]
    names = [*tracer.__all__, *executor.__all__, *options]
    assert [name for name in names if not re.search(rf"\b{name}\b", code)] == []


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, _, heading in re.findall(
            r"\]\(([\w./-]*)(#([\w-]+))?\)", page.read_text(encoding="utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
                assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
