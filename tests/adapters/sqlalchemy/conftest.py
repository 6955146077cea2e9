import pytest

from tests.adapters.sqlalchemy.postgres import find_programs, running_server


@pytest.fixture(scope="session")
def postgresql():
    programs = find_programs()
    if programs is None:
        pytest.skip(
            "no PostgreSQL server is installed: initdb is neither on the PATH nor in /usr/lib/postgresql"
        )
    with running_server(programs) as server:
        yield server


@pytest.fixture(scope="session")
def databases():
    opened = {}
    yield opened
    for database in opened.values():
        database.close()


@pytest.fixture
def open_database(request, databases):
    """Gives a function from a driver's name to its database, with empty tables."""
    from tests.adapters.sqlalchemy.databases import SQLITE, Database

    def open_(driver):
        if driver not in databases:
            if driver != "pysqlite":
                pytest.importorskip(driver, reason=f"{driver} is not installed")
            server = None if driver in SQLITE else request.getfixturevalue("postgresql")
            databases[driver] = Database(driver, server)
        databases[driver].empty()
        return databases[driver]

    return open_
