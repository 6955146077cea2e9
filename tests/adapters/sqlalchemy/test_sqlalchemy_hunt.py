"""The quick part of the hunt: random sessions with one fault each."""

from collections import Counter

import pytest

pytest.importorskip("sqlalchemy", reason="SQLAlchemy is not installed")

from tests.adapters.sqlalchemy.hunt.judge import verdict_on


@pytest.mark.parametrize(("driver", "seeds"), [("pysqlite", range(30)), ("psycopg", range(30, 50))])
def test_most_are_certain_and_none_is_wrong(open_database, traced, tmp_path, driver, seeds):
    database = open_database(driver)
    verdicts = Counter(verdict_on(seed, database, tmp_path, with_control=False) for seed in seeds)
    assert set(verdicts) <= {"certain", "candidates"}
    assert verdicts["certain"] >= 0.6 * len(seeds)
