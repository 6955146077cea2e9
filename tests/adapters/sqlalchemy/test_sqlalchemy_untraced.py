"""What happened while nothing was traced never puts the blame on a line that was."""

import pytest

import tracer
from tests.support import caught

pytest.importorskip("sqlalchemy", reason="SQLAlchemy is not installed")

from tests.adapters.sqlalchemy.faulty_sessions import members
from tests.adapters.sqlalchemy.models import Member, Transfer


def test_an_untraced_object_in_a_batch_makes_the_answer_uncertain(open_database):
    untraced = Member(id=1, handle="ash", city="Oslo", age=-1)

    def add_both(session):
        session.add_all([untraced, Member(id=2, handle="elm", city="Oslo")])
        session.commit()

    with tracer.trace():
        error = caught(open_database("pysqlite").run, add_both)
    assert not tracer.explain(error).certain


def test_a_change_between_two_traces_is_not_put_on_an_earlier_line(open_database):
    def change_twice(session):
        (ash,) = members(session, 1)
        with tracer.trace():
            ash.city = "Lima"
            new = Transfer(1)
        ash.city = new.amount = None
        with tracer.trace():
            first = caught(session.flush)
            session.rollback()
            session.add(new)
            return first, caught(session.flush)

    for error in open_database("pysqlite").run(change_twice):
        assert "NOT NULL" in str(error)
        assert tracer.explain(error) is None
