import inspect

import pytest

import tracer
from tests.adapters.matplotlib.drawing import WAYS, explained, named_lines
from tests.support import caught, note_of

plt = pytest.importorskip("matplotlib.pyplot", reason="matplotlib is not installed")

from tests.adapters.matplotlib import faulty_figures  # noqa: E402
from tests.adapters.matplotlib.faulty_figures import PROGRAMS  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:(matplotlib|numpy)", "ignore::UserWarning")


def each(answer):
    return pytest.mark.parametrize("program", PROGRAMS[answer], ids=lambda program: program.__name__)


def bad_lines(program):
    lines, first = inspect.getsourcelines(program)
    return {number for number, line in enumerate(lines, first) if line.endswith("# BAD\n")}


def failure_of(program, way="png", **options):
    if program.__name__.startswith("pandas"):
        pytest.importorskip("pandas")
    with tracer.trace(adapters="matplotlib", **options):
        figure, axes = plt.subplots()
        return caught(WAYS[way], program(figure, axes) or figure)


def named_by(error, program):
    return named_lines(tracer.explain(error), faulty_figures.__file__, program.__name__)


@each("certain")
def test_the_line_that_gave_the_bad_setting(program):
    error = failure_of(program)
    assert named_by(error, program) == bad_lines(program), note_of(error)
    assert tracer.explain(error).certain, note_of(error)
    assert "nosuchsymbol" not in note_of(error)


@each("among")
def test_settings_that_do_not_suit_each_other(program):
    error = failure_of(program)
    assert named_by(error, program) >= bad_lines(program), note_of(error)
    assert not tracer.explain(error).certain


@each("unseen")
def test_a_change_that_no_probe_saw_is_never_certain(program):
    error = failure_of(program)
    assert not tracer.explain(error).certain, note_of(error)


@each("unexplained")
def test_an_error_of_no_artist_gets_no_note(program):
    assert explained(failure_of(program)) == []


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["legend_of_a_line", "text_moved_to_nothing"])
def test_each_way_to_draw_gives_one_report(name, way):
    """Layout swallows the first's ValueError, and tries again after the second's TypeError."""
    program, reported = getattr(faulty_figures, name), []
    error = failure_of(program, way, on_report=lambda error, report: reported.append(error))
    assert explained(error) == reported == [error]
    assert tracer.explain(error).certain and named_by(error, program) == bad_lines(program)


@pytest.mark.parametrize(
    ("name", "heading", "line"),
    [
        ("legend_of_a_line", "It was copied here:", "ax.legend(reverse=True)"),
        ("tick_labels_rotated", "It was copied here:", "rotation=45"),
        ("logarithm_of_zero", "The norm got that limit here:", "colors.LogNorm(0, 1)"),
    ],
)
def test_related_places(name, heading, line):
    assert line in note_of(failure_of(getattr(faulty_figures, name))).partition(heading)[2]
