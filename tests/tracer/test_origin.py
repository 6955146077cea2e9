"""Origin as a value: equality, pickles, and the ways to make one from others."""

import copy
import json
import pickle
import traceback

import pytest

import tracer
from tests.support import lines_of
from tracer import Origin


def here():
    return tracer.capture()


def made_up(*lines):
    return Origin.from_frames(("made_up.py", line, "f", f"line {line}") for line in lines)


def test_a_pickle_is_equal_and_reads_the_same():
    origin = here()
    restored = pickle.loads(pickle.dumps(origin))
    assert restored == origin
    assert hash(restored) == hash(origin)
    assert restored.format() == origin.format()
    assert restored.location() == origin.location()


def test_a_pickle_keeps_its_source_and_its_hidden_frames(load, tmp_path):
    library = load("library", "import tracer\ndef build(): return tracer.capture()")
    with tracer.trace(hide="library"):
        origin = library.build()
        hidden = pickle.dumps(origin)
    shown = pickle.dumps(origin)
    (tmp_path / "library.py").unlink()
    assert lines_of(pickle.loads(shown))[-1] == "def build(): return tracer.capture()"
    assert lines_of(pickle.loads(hidden)) == ["origin = library.build()"]
    assert pickle.loads(hidden).location()[0] == __file__


def test_copies_are_the_origin_itself():
    origin = here()
    assert copy.copy(origin) is copy.deepcopy(origin) is origin


def test_equality_is_by_place():
    assert len({made_up(1, 2), made_up(1, 2), made_up(2, 1), made_up(1)}) == 3
    assert made_up(1) != ("made_up.py", 1)


def test_location_and_repr_name_the_innermost_frame_shown():
    assert made_up(1, 7).location() == ("made_up.py", 7)
    assert repr(made_up(1, 7)) == "<Origin made_up.py:7>"
    assert made_up().location() is None


def test_frames_is_a_stack_summary_of_the_same_text():
    origin = here()
    assert isinstance(origin.frames(), traceback.StackSummary)
    assert "".join(origin.frames().format()) == origin.format()


def test_continuing_puts_the_parent_first():
    assert made_up(3).continuing(made_up(2)).continuing(made_up(1)) == made_up(1, 2, 3)
    assert made_up(3).continuing(made_up(2).continuing(made_up(1))) == made_up(1, 2, 3)
    assert made_up(3).continuing(None) == made_up(3)


def test_the_test_runner_in_a_continuation_does_not_hide_the_parent():
    parent = tracer.capture()
    child = tracer.capture()
    assert lines_of(child.continuing(parent)) == ["parent = tracer.capture()", "child = tracer.capture()"]


@pytest.mark.parametrize("extend", [Origin.continuing, lambda step, chain: chain.continuing(step)])
def test_a_chain_of_continuations_is_bounded_and_keeps_both_ends(extend):
    chain = made_up(1)
    for line in range(2, 1001):
        chain = extend(made_up(line), chain)
    lines = [frame.lineno for frame in chain.frames()]
    assert len(lines) < 300
    assert {lines[0], lines[-1]} == {1, 1000}
    assert "  [earlier work is left out here]\n" in chain.format()


def test_relative_to_cuts_the_shared_outer_frames():
    def build():
        base = tracer.capture()
        return base, here()

    base, origin = build()
    assert lines_of(origin.relative_to(base)) == ["return base, here()", "return tracer.capture()"]
    assert origin.relative_to(pickle.loads(pickle.dumps(base))) == origin.relative_to(base)
    assert origin.relative_to(origin) == made_up()
    assert made_up(1, 2).relative_to(made_up(9, 2)) == made_up(1, 2)


def test_without_drops_frames_by_their_index_in_calls():
    assert made_up(1, 2, 3, 4).without([0, 2]) == made_up(1, 3)
    assert made_up(3, 4).continuing(made_up(1, 2)).without([1]) == made_up(1, 2, 4)
    origin = here()
    assert origin.without([]) is origin
    with tracer.trace(context=1):  # which `from_frames` would lose
        text = origin.without([0]).format()
    assert "origin.without([]) is origin" in text
    assert "tracer.capture()" not in text


def test_from_frames_takes_summaries_and_dicts():
    origin = (
        here(
        )
    )  # fmt: skip
    assert Origin.from_frames(origin.frames()).format() == origin.format()
    assert Origin.from_frames(json.loads(json.dumps(origin.to_dicts()))).format() == origin.format()


def test_from_frames_takes_an_extracted_stack():
    origin = Origin.from_frames(traceback.extract_stack())
    assert lines_of(origin) == ["origin = Origin.from_frames(traceback.extract_stack())"]


def test_from_frames_reads_the_line_of_a_short_tuple_at_once(tmp_path):
    path = tmp_path / "query.sql"
    path.write_text("select a\nfrom b\n")
    origin = Origin.from_frames([(path, 2, "query")])
    path.write_text("something\nelse entirely\n")
    assert origin.format() == f'  File "{path}", line 2, in query\n    from b\n'


def test_a_remark_is_an_indented_line_in_brackets():
    origin = made_up(2).continuing(Origin.from_frames([{"remark": "in a thread started here"}]))
    assert origin.format().startswith('  [in a thread started here]\n  File "made_up.py"')
    assert origin.to_dicts()[0] == {"remark": "in a thread started here"}
    assert len(origin.frames()) == 1


@pytest.mark.parametrize("frame", ["a.py", ("a.py", 1), ("a.py", "1", "f"), {"filename": "a.py"}, None])
def test_from_frames_refuses_what_is_no_frame(frame):
    with pytest.raises(TypeError):
        Origin.from_frames([frame])
