"""Runs the code that the manual shows."""

import re

import pytest

from tests.support import ROOT, run_python, write_source


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"))


def test_writing_an_adapter(tmp_path):
    page = "writing-an-adapter.md"
    for name, source in zip(["batches", "batches_tracing", "report"], blocks(page, "python"), strict=True):
        write_source(tmp_path / f"{name}.py", source)
    command, shown = blocks(page, "console")[0].split("\n...\n")
    stderr = run_python(*command.split()[2:], cwd=tmp_path).stderr.replace(f"{tmp_path}/", "")
    assert re.sub(r"(?m)^ +[~^]+\n", "", stderr).endswith(shown)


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


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, _, heading in re.findall(
            r"\]\(([\w./-]*)(#([\w-]+))?\)", page.read_text(encoding="utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
                assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
