"""A few seeds of `python -m tests.fuzz sqlalchemy`."""

import pytest

from tests.fuzz.runner import fuzz

pytest.importorskip("sqlalchemy", reason="SQLAlchemy is not installed")


@pytest.mark.parametrize(("driver", "first", "seeds"), [("pysqlite", 0, 30), ("psycopg", 30, 20)])
def test_most_are_certain_and_none_is_wrong(open_database, driver, first, seeds):
    tally = fuzz("sqlalchemy", seeds, first, database=open_database(driver))
    assert not tally.wrong
    assert set(tally.verdicts) <= {"certain", "candidates"}
    assert tally.verdicts["certain"] >= 0.6 * seeds
