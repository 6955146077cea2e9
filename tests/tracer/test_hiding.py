"""Which frames are shown, and how much source around them."""

import copy
import os
import sysconfig

import pytest

import tracer
from tests.support import lines_of, note_of

CALLER = "def call(function): return function()"


def files_of(origin):
    return [os.path.basename(frame.filename) for frame in origin.frames()]


class CapturesWhenCopied:
    def __deepcopy__(self, memo):
        return tracer.capture()


def test_the_standard_library_and_the_test_runner_are_hidden_unless_full():
    origin = copy.deepcopy(CapturesWhenCopied())
    assert files_of(origin) == ["test_hiding.py"] * 2
    with tracer.trace(full=True):
        assert files_of(origin)[-3:] == ["test_hiding.py", "copy.py", "test_hiding.py"]
        assert "runner.py" in files_of(origin)
    assert files_of(origin) == ["test_hiding.py"] * 2


def test_installed_packages_are_shown():
    standard = os.path.dirname(os.__file__)
    folders = sysconfig.get_path("purelib"), os.path.join(standard, "site-packages")
    origin = tracer.Origin.from_frames((os.path.join(folder, "mine.py"), 1, "f", "x") for folder in folders)
    assert files_of(origin) == ["mine.py"] * 2


def test_the_tracer_is_hidden_even_when_full():
    seen = []
    with tracer.trace(full=True, on_report=lambda *_: seen.append(tracer.capture())):
        tracer.attach(ValueError(), None, label="op")
        assert files_of(seen[0])[-2:] == ["test_hiding.py"] * 2


@pytest.mark.parametrize(
    ("hide", "shown"),
    [
        ((), ["inner.py", "layers_extra.py"]),
        ("layers", ["layers_extra.py"]),
        (["layers.inner", "layers_extra", "not_imported"], []),
    ],
)
def test_hide_takes_packages_and_modules(load, hide, shown):
    inner, extra = load("layers.inner", CALLER), load("layers_extra", CALLER)
    origin = inner.call(lambda: extra.call(tracer.capture))
    with tracer.trace(hide=hide):
        assert [name for name in files_of(origin) if name != "test_hiding.py"] == shown


def test_a_note_says_so_when_every_frame_is_hidden():
    error = ValueError()
    tracer.attach(error, tracer.Origin.from_frames([(os.__file__, 1, "f")]), label="op")
    assert note_of(error).endswith("  [every frame is hidden; `tracer.trace(full=True)` shows them]")


def test_context_adds_neighbouring_lines_and_keeps_the_carets(load):
    source = """
        def build(capture):
            if capture:
                found = (1, capture())
            return found[1]
    """
    origin = load("model", source).build(tracer.capture)
    carets = origin.format().splitlines()[-1].strip()
    with tracer.trace(context=1):
        assert origin.format().splitlines()[-4:] == [
            "    if capture:",
            "        found = (1, capture())",
            "                    " + carets,
            "    return found[1]",
        ]
        assert lines_of(origin)[-1] == "found = (1, capture())"
    with tracer.trace(context=50):
        assert origin.format().splitlines()[-5] == "    def build(capture):"


def test_context_around_a_call_over_several_lines_leaves_no_line_out(load):
    source = """
        def build(capture):
            before = 1
            found = capture(
                *[],
            )
            return found
    """
    origin = load("model", source).build(tracer.capture)
    with tracer.trace(context=1):
        lines = [line for line in origin.format().splitlines() if line.strip(" ~^")]
    assert lines[-5:] == [
        "    before = 1",
        "    found = capture(",
        "        *[],",
        "    )",
        "    return found",
    ]
