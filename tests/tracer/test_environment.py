"""How TRACER_OPTIONS is split into words."""

import os
import random
import shlex

import pytest

from tracer._start.environment import split
from tracer._start.flags import UsageError


@pytest.mark.parametrize("path", [r"C:\logs\new\ops.jsonl", r"\\server\share\_ops", r"..\.logs\1.jsonl"])
@pytest.mark.parametrize("quote", ["", "'", '"'])
def test_a_windows_path_keeps_its_backslashes(path, quote):
    assert split(f"--report {quote}{path}{quote} --full") == ["--report", path, "--full"]


def test_a_backslash_protects_what_a_shell_would_take():
    assert split(r"my\ file it\'s \(1\) " + r'"a \"b\""') == ["my file", "it's", "(1)", 'a "b"']


def test_on_windows_it_protects_nothing(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "name", "nt")
        words = split(r'C:\$logs\(1) "C:\my logs\"')
    assert words == [r"C:\$logs\(1)", "C:\\my logs\\"]


def test_it_agrees_with_shlex_but_for_backslashes():
    generator = random.Random(0)
    for _ in range(2000):
        words = ["".join(generator.choices("aé \t\n'\"\\#$", k=generator.randrange(6))) for _ in range(3)]
        assert split(shlex.join(words)) == words
        text = "".join(words).replace("\\", "")
        try:
            expected = shlex.split(text)
        except ValueError:
            with pytest.raises(UsageError, match="is not closed"):
                split(text)
        else:
            assert split(text) == expected
