"""Each way for a flush to fail, on each driver."""

import inspect

import pytest

import tracer
from tests.support import caught, lines_of, note_of

pytest.importorskip("sqlalchemy", reason="SQLAlchemy is not installed")

from sqlalchemy import event, insert, text
from sqlalchemy.ext.asyncio import async_sessionmaker

from tests.adapters.sqlalchemy.databases import ASYNC, POSTGRESQL, SQLITE
from tests.adapters.sqlalchemy.faulty_sessions import SCENARIOS, stored
from tests.adapters.sqlalchemy.models import Account, Member, Pin

# These two have the errors of sqlite3 and nearly those of psycopg, so they run what depends on the driver.
SAMPLED = ("aiosqlite", "psycopg2")
SAMPLE = ("batch", "driver", "number", "text", "delete", "foreign_key")
RUNS = [
    (name, driver)
    for name, (_, only) in SCENARIOS.items()
    for driver in {None: SQLITE + POSTGRESQL, "sqlite": SQLITE, "postgresql": POSTGRESQL}[only]
    if driver not in SAMPLED or any(word in name for word in SAMPLE)
]


@pytest.fixture(scope="module", autouse=True)
def one_trace():
    with tracer.trace():
        yield


def failure_in(database, function):
    def run_and_commit(session):
        function(session)
        session.commit()

    return caught(database.run, run_and_commit)


def named_lines(error):
    return [lines_of(origin)[-1] for origin in tracer.explain(error).origins]


@pytest.mark.parametrize(("name", "driver"), RUNS)
def test_the_marked_lines_are_named(open_database, name, driver):
    function, _ = SCENARIOS[name]
    marks = ("# HERE", "# OR", "# OR ON SQLITE" if driver in SQLITE else "# OR ON POSTGRESQL")
    if driver != "psycopg":
        marks += ("# OR UNLESS ON PSYCOPG",)
    expected = [line.strip() for line in inspect.getsource(function).splitlines() if line.endswith(marks)]
    error = failure_in(open_database(driver), function)
    assert tracer.explain(error), error
    assert sorted(named_lines(error)) == sorted(expected), note_of(error)
    assert tracer.explain(error).certain == (len(expected) == 1)
    assert 'File "<' not in note_of(error)


@pytest.mark.parametrize("attribute", ["tags", "settings"])
@pytest.mark.parametrize("is_assigned", [False, True])
@pytest.mark.parametrize("is_spoiled_later", [False, True])
def test_a_container_is_certain_unless_it_changed_unseen(
    open_database, attribute, is_assigned, is_spoiled_later
):
    def add(session):
        colours = ["red"] if is_spoiled_later else [object()]
        member = Member(handle="ash", city="Oslo", **{attribute: {"colours": colours}})
        if is_assigned:
            setattr(member, attribute, {"others": colours})
        session.add(member)
        if is_spoiled_later:
            colours[0] = object()

    error = failure_in(open_database("pysqlite"), add)
    (line,) = named_lines(error)
    assert line.startswith("setattr" if is_assigned else "member = ")
    assert tracer.explain(error).certain != is_spoiled_later
    assert ("changed in place" in note_of(error)) == is_spoiled_later


@pytest.mark.parametrize("driver", ASYNC)
def test_the_async_api_shows_the_coroutines_that_lead_to_a_delete(open_database, driver):
    database = open_database(driver)
    database.run(
        lambda session: stored(
            session, Member(id=1, handle="a", city="b"), Member(id=2, handle="c", city="d")
        )
    )
    database.run(lambda session: stored(session, Pin(member_id=2)))

    async def remove(session, number):
        await session.delete(await session.get(Member, number))

    async def main():
        async with async_sessionmaker(database.engine).begin() as session:
            await remove(session, 1)
            await remove(session, 2)

    error = caught(database.loop.run_until_complete, main())
    assert lines_of(tracer.explain(error).origin)[-2:] == [
        "await remove(session, 2)",
        "await session.delete(await session.get(Member, number))",
    ]
    assert note_of(error).count("built here:") == 1


@pytest.mark.parametrize("driver", SQLITE + POSTGRESQL)
def test_a_note_names_the_class_and_the_attribute_but_no_value(open_database, driver):
    secret = "hunter" + str(2)

    def repeat_a_secret(session):
        stored(session, Member(handle=secret, city=secret))
        session.add(Member(handle=secret, city=secret))

    error = failure_in(open_database(driver), repeat_a_secret)
    report = tracer.explain(error)
    assert report.label == "the new Member"
    assert report.details == {"statement": "INSERT of Member", "attribute": "Member.handle"}
    assert secret in str(error)
    assert secret not in str(report.to_dict())


@pytest.mark.parametrize("driver", SQLITE)
def test_the_row_at_which_sqlite_stopped_is_the_first_candidate(open_database, driver):
    def six_lines(session):
        session.add(Member(id=1, handle="a", city="x"))
        session.add(Member(id=2, handle="b", city="x"))
        session.add(Member(id=3, handle="c", city="x"))
        session.add(Member(id=4, handle="d", city="x"))
        session.add(Member(id=5, handle="e", city="x"))
        session.add(Member(id=6, handle="f", city="x", age=-1))

    error = failure_in(open_database(driver), six_lines)
    assert "age=-1" in named_lines(error)[0]
    assert not tracer.explain(error).certain


def test_two_objects_on_one_line_are_two_candidates(open_database):
    def one_line(session):
        session.add_all([Member(id=1, handle="a", city="x"), Member(id=2, handle="a", city="y")])

    second, first = tracer.explain(failure_in(open_database("pysqlite"), one_line)).origins
    assert first.frames()[-1].colno < second.frames()[-1].colno


@pytest.mark.parametrize("driver", SQLITE + POSTGRESQL)
@pytest.mark.parametrize("fault", [{"city": None}, {"handle": "m2"}])
def test_a_note_says_which_row_of_a_batch_failed(open_database, driver, fault):
    def five_rows(session):
        for number in range(1, 6):
            values = {"id": number, "handle": f"m{number}", "city": "Oslo"}
            session.add(Member(**values | (fault if number == 4 else {})))

    report = tracer.explain(failure_in(open_database(driver), five_rows))
    assert report.certain
    position = "row 4 of 5"
    if "handle" in fault and driver in SQLITE:
        position += " fits the driver's count of changes"
    elif "handle" in fault:
        position += " fits the values in the error"
    assert report.details["statement"] == f"INSERT of Member, {position}"


def test_a_bulk_statement_gets_no_note(open_database):
    error = failure_in(
        open_database("pysqlite"), lambda session: session.execute(insert(Member), [{"id": 1}])
    )
    assert "NOT NULL" in str(error)
    assert tracer.explain(error) is None


@pytest.mark.parametrize("driver", POSTGRESQL)
def test_a_lost_connection_is_no_objects_fault(open_database, driver):
    database, other = open_database(driver), open_database("psycopg")

    def lose_it(session):
        process = session.scalar(text("SELECT pg_backend_pid()"))
        other.run(lambda killer: killer.execute(text(f"SELECT pg_terminate_backend({process}, 5000)")))
        session.add(Member(handle="ash", city="Oslo"))

    error = failure_in(database, lose_it)
    assert error.connection_invalidated
    assert tracer.explain(error) is None


def test_a_statement_within_a_statement_says_nothing_of_the_outer_rows(open_database):
    def insert_another(connection, cursor, statement, parameters, context, executemany):
        if executemany:
            connection.execute(insert(Member.__table__), {"handle": "audit", "town": None})

    def two_members(session):
        event.listen(session.connection(), "before_cursor_execute", insert_another)
        session.add(Member(id=1, handle="ash", city="Oslo"))
        session.add(Member(id=2, handle="elm"))

    assert len(named_lines(failure_in(open_database("pysqlite"), two_members))) == 2


def test_an_error_after_a_statement_does_not_blame_its_rows(open_database):
    def refuse(account, context, attributes):
        raise ValueError("refused")

    event.listen(Account, "refresh_flush", refuse)
    try:
        error = failure_in(open_database("pysqlite"), lambda session: session.add(Account(handle="ash")))
    finally:
        event.remove(Account, "refresh_flush", refuse)
    assert type(error) is ValueError
    assert tracer.explain(error) is None


@pytest.mark.parametrize("driver", ["pysqlite", "psycopg"])
def test_a_triggers_failure_on_another_table_clears_no_row(open_database, driver):
    """That table's column has the name of one that is null in the innocent row."""
    if driver == "pysqlite":
        setup = [
            "CREATE TEMP TRIGGER t AFTER INSERT ON member WHEN NEW.id = 2 "
            "BEGIN INSERT INTO audit VALUES (NULL); END"
        ]
    else:
        setup = [
            "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN INSERT INTO audit VALUES (NULL); RETURN NEW; END'",
            "CREATE TRIGGER t AFTER INSERT ON member FOR EACH ROW WHEN (NEW.id = 2) EXECUTE FUNCTION f()",
        ]

    def three_members(session):
        session.execute(text("DELETE FROM pin"))  # begins the transaction that undoes the rest
        for statement in ["CREATE TEMP TABLE audit (age INTEGER NOT NULL)", *setup]:
            session.execute(text(statement))
        session.add(Member(id=1, handle="ash", city="Oslo"))
        session.add(Member(id=2, handle="elm", city="Oslo", age=3))
        session.add(Member(id=3, handle="fir", city="Oslo"))

    error = failure_in(open_database(driver), three_members)
    assert "audit" in str(error.orig)
    assert "age=3" in named_lines(error)[0]
    assert not tracer.explain(error).certain
