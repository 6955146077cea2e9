"""Runs the code that the manual shows."""

import re

import pytest

from tests.support import ROOT, run_python, write_source


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"))


def test_writing_an_adapter_shows_the_example_as_it_is():
    """test_adapter_package.py runs the page's commands."""
    page = (ROOT / "docs/writing-an-adapter.md").read_text(encoding="utf-8")
    shown = dict(re.findall(r"(?s)This is `([^`]+)`:\n\n```\w+\n(.*?)```", page))
    assert len(shown) == 4
    assert shown == {name: (ROOT / "examples/adapter" / name).read_text(encoding="utf-8") for name in shown}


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
