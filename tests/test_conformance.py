"""Which differences the quick comparison of other projects' tests counts."""

import pytest

from tests.conformance import FAULT, lasting

SAME = {"untraced": {"a": "passed", "b": "failure"}, "traced": {"a": "passed", "b": "failure"}}


def traced_with(**outcomes):
    return SAME | {"traced": SAME["traced"] | outcomes}


@pytest.mark.parametrize(
    ("first", "second", "counted"),
    [
        (SAME, None, set()),
        (traced_with(a="failure"), traced_with(a="error"), {"a"}),
        (traced_with(a="failure"), SAME, set()),
        (traced_with(a="failure"), traced_with(b="passed"), set()),
        (traced_with(warning=FAULT), SAME, {"warning"}),
        (traced_with(a="failure"), traced_with(warning=FAULT), {"warning"}),
    ],
)
def test_a_difference_must_repeat_unless_the_tracer_had_a_fault(first, second, counted):
    assert lasting(first, lambda: second) == counted
