import pytest

import tracer
from tests.fuzz.judge import Trial, verdict_on

PLACES = [eval(compile("tracer.capture()", f"place{number}.py", "eval")) for number in range(7)]
PLANTED, *OTHERS = PLACES


@pytest.mark.parametrize(
    ("origins", "options", "verdict"),
    [
        (PLANTED, {}, "certain"),
        (OTHERS[0], {}, "wrong"),
        ([*OTHERS, PLANTED], {}, "candidates"),
        (OTHERS, {}, "wrong"),
        ([*OTHERS, None], {}, "incomplete list"),
        (None, {"related": {"It was opened here:": PLANTED}}, "related only"),
        (None, {}, "no note"),
    ],
)
def test_verdicts(traced, origins, options, verdict):
    error = ValueError()
    tracer.attach(error, origins, label="op", **options)
    assert verdict_on(Trial("", error, lambda origin: origin.location() == PLANTED.location())) == verdict
