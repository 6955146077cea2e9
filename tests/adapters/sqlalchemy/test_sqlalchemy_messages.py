"""Each message that the adapter reads, as a real database words it. The PATH picks PostgreSQL's version."""

import pytest

import tracer
from tests.support import caught

pytest.importorskip("sqlalchemy", reason="SQLAlchemy is not installed")

from sqlalchemy import (
    CHAR,
    CheckConstraint,
    Column,
    Enum,
    FetchedValue,
    ForeignKey,
    Integer,
    Sequence,
    String,
    text,
)
from sqlalchemy.orm import declarative_base

from tests.adapters.sqlalchemy.databases import POSTGRESQL, SQLITE

PSYCOPG = ["psycopg", "psycopg2"]
Base = declarative_base()


class Shelf(Base):
    __tablename__ = "shelf"
    id = Column(Integer, primary_key=True, autoincrement=False)


class Book(Base):
    __tablename__ = "book"
    id = Column(Integer, primary_key=True, autoincrement=False)
    title = Column(String(30), nullable=False, unique=True)
    copy = Column(Integer, FetchedValue(), unique=True)
    language = Column(CHAR(2))
    cover = Column(Enum("hard", "soft", name="cover"))
    pages = Column(Integer, CheckConstraint("pages > 0"))
    price = Column(Integer, CheckConstraint("price > 0", name="not_free"))
    shelf = Column(ForeignKey("shelf.id"))


class Review(Base):
    __tablename__ = "review"
    id = Column(Integer, Sequence("review_ids", start=100), primary_key=True)
    stars = Column(Integer, CheckConstraint("stars > 0"), nullable=False)
    author = Column(String(30))


class Loan(Base):
    __tablename__ = "loan"
    __table_args__ = {"postgresql_partition_by": "RANGE (id)"}  # noqa: RUF012
    id = Column(Integer, primary_key=True, autoincrement=False)
    days = Column(Integer, CheckConstraint("days > 0", name="lasts"), nullable=False)
    shelf = Column(ForeignKey("shelf.id", ondelete="RESTRICT"))


@pytest.fixture
def failure_of(open_database, driver, traced):
    """Runs a function in a transaction of its own tables, and gives the error of its flush."""
    database = open_database(driver)

    def run(function, *setup):
        def in_a_transaction(session):
            session.execute(text("DELETE FROM pin"))  # begins the transaction that undoes the rest
            Base.metadata.create_all(session.connection(), checkfirst=False)
            statements = [
                "INSERT INTO shelf VALUES (1), (2), (3)",
                "INSERT INTO book (id, title, copy, shelf) VALUES (9, 'stored', 5, 2)",
            ]
            if not database.is_sqlite:
                statements.append("CREATE TABLE loan_0 PARTITION OF loan FOR VALUES FROM (0) TO (100)")
                statements.append("INSERT INTO loan VALUES (9, 1, 3)")
            for statement in [*statements, *setup]:
                session.execute(text(statement))
            function(session)
            session.flush()

        return caught(database.run, in_a_transaction)

    return run


MESSAGES = [
    (SQLITE, Book, "title", None, "NOT NULL constraint failed: book.title"),
    (SQLITE, Book, "title", "stored", "UNIQUE constraint failed: book.title"),
    (SQLITE, Book, "pages", 0, "CHECK constraint failed: pages > 0"),
    (SQLITE, Book, "price", 0, "CHECK constraint failed: not_free"),
    (SQLITE, Book, "title", object(), "type 'object' is not supported"),
    (SQLITE, Book, "pages", 2**70, "too large to convert to SQLite INTEGER"),
    (POSTGRESQL, Book, "title", None, "violates not-null constraint"),
    (POSTGRESQL, Book, "title", "stored", "already exists"),
    (POSTGRESQL, Book, "pages", 0, "book_pages_check"),
    (POSTGRESQL, Book, "price", 0, "not_free"),
    (POSTGRESQL, Book, "shelf", 404, "is not present in table"),
    (POSTGRESQL, Book, "title", "a" * 31, "too long for type character varying(30)"),
    (POSTGRESQL, Book, "language", "eng", "too long for type character(2)"),
    (POSTGRESQL, Book, "cover", "none", "invalid input value for enum"),
    (PSYCOPG, Book, "pages", "many", "invalid input syntax for type integer"),
    (PSYCOPG, Book, "pages", 2**40, "integer out of range"),
    (["psycopg"], Book, "title", object(), "cannot adapt type"),
    (["psycopg2"], Book, "title", object(), "can't adapt type"),
    (["asyncpg"], Book, "pages", "many", "query argument $12"),
    (["asyncpg"], Loan, "days", "many", "in element #1"),
    (POSTGRESQL, Loan, "days", None, "loan_0"),
    (POSTGRESQL, Loan, "days", 0, "loan_0"),
    (POSTGRESQL, Loan, "id", 9, "loan_0_pkey"),
    (POSTGRESQL, Loan, "shelf", 404, "is not present in table"),
    (POSTGRESQL, Loan, "id", 100, "no partition of relation"),
]
# These messages name a column, but say nothing that tells the rows apart.
NAMES_NO_ROW = ("UNIQUE", "CHECK")
# These give only a key, which a trigger may have made. Of the drivers, psycopg alone says how far it got,
# and only if it sends the rows one by one. It does not for a book, which returns a column.
NAMES_A_KEY = ("already exists", "is not present", "loan_0_pkey", "no partition")


@pytest.mark.parametrize(
    ("driver", "model", "column", "value", "message"),
    [(driver, *rest) for drivers, *rest in MESSAGES for driver in drivers],
)
def test_a_message_gives_the_column_and_the_row(failure_of, driver, model, column, value, message):
    def valid(number):
        if model is Loan:
            return {"id": number, "days": 7, "shelf": 1}
        names = {"title": f"t{number}", "language": "en", "cover": "soft"}
        return {"id": number, "pages": 7, "price": 7, "shelf": 1, **names}

    def two_rows(session):
        session.add(model(**valid(11)))
        session.add(model(**valid(12) | {column: value}))

    error = failure_of(two_rows)
    assert message in f"{error} {getattr(error, 'orig', error).__cause__}"
    report = tracer.explain(error)
    assert report.details["attribute"] == f"{model.__name__}.{column}"
    is_a_hint = message.startswith(NAMES_A_KEY) and (driver, model) != ("psycopg", Loan)
    assert report.certain != (message.startswith(NAMES_NO_ROW) or is_a_hint)
    lines = [origin.location()[1] - two_rows.__code__.co_firstlineno for origin in report.origins]
    assert sorted(lines) == ([2] if report.certain else [1, 2])
    assert lines[0] == 2 or message.startswith(NAMES_NO_ROW)


@pytest.mark.parametrize("driver", POSTGRESQL)
@pytest.mark.parametrize(("shelf", "table"), [(2, "book"), (3, "loan")])
def test_a_referenced_row_is_found_with_or_without_restrict(failure_of, shelf, table):
    def delete(session):
        free, used = session.get(Shelf, 1), session.get(Shelf, shelf)
        session.delete(free)
        session.delete(used)

    error = failure_of(delete)
    assert f'referenced from table "{table}"' in f"{error} {error.orig.__cause__}"
    report = tracer.explain(error)
    assert report.origin.frames()[-1].line == "session.delete(used)"
    assert report.details["statement"] == "DELETE of Shelf, row 2 of 2"


@pytest.mark.parametrize("driver", POSTGRESQL)
def test_the_key_of_a_row_that_a_cascade_reached_is_not_the_deleted_rows(failure_of):
    def delete(session):
        holding, empty = session.get(Shelf, 4), session.get(Shelf, 5)
        session.delete(holding)
        session.delete(empty)

    error = failure_of(
        delete,
        "CREATE TABLE box (id INTEGER PRIMARY KEY, shelf INTEGER REFERENCES shelf ON DELETE CASCADE)",
        "CREATE TABLE seal (box INTEGER REFERENCES box)",
        "INSERT INTO shelf VALUES (4), (5)",
        "INSERT INTO box VALUES (5, 4)",
        "INSERT INTO seal VALUES (5)",
    )
    assert 'on table "box"' in str(error)
    assert "session.delete(holding)" in [each.frames()[-1].line for each in tracer.explain(error).origins]


def trigger_on(table, change):
    return (
        f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {change}; RETURN NEW; END$$",
        f"CREATE TRIGGER t BEFORE INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION f()",
    )


@pytest.mark.parametrize("driver", POSTGRESQL)
@pytest.mark.parametrize(
    ("change", "innocent", "rejected"),
    [
        ("NEW.title := split_part(NEW.title, '@', 1)", {"title": "ann"}, {"title": "ann@example"}),
        ("NEW.title := replace(NEW.title, 'robert', 'bob')", {"title": "bob"}, {"title": "robert"}),
        ("NEW.title := nullif(coalesce(NEW.title, 'a'), '')", {"title": None}, {"title": ""}),
        ("NEW.title := NEW.title || 's'", {"title": "a" * 20}, {"title": "b", "pages": 0}),
        ("NEW.copy := NEW.copy + 1", {"title": "a", "copy": 5}, {"title": "b", "copy": 4}),
        ("NEW.id := NEW.id + 7", {"title": "a", "id": 9}, {"title": "b"}),
        ("NEW.shelf := NEW.shelf + 1", {"title": "a", "shelf": 0}, {"title": "b", "shelf": -1}),
        ("NEW.shelf := NEW.shelf * NEW.shelf", {"title": "a", "shelf": 1.0}, {"title": "b", "shelf": 3}),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_trigger_never_makes_an_innocent_row_certain(failure_of, driver, change, innocent, rejected, step):
    def two_rows(session):
        first = Book(**{"id": 1} | innocent)
        second = Book(**{"id": 2} | rejected)
        session.add_all([first, second][::step])

    error = failure_of(two_rows, *trigger_on("book", change))
    assert any("rejected" in origin.frames()[-1].line for origin in tracer.explain(error).origins)


@pytest.mark.parametrize("driver", POSTGRESQL)
@pytest.mark.parametrize(
    ("change", "sibling", "rejected"),
    [
        ("NEW.stars := 1 - NEW.stars", 0, 1),
        ("NEW.stars := nullif(coalesce(NEW.stars, 1), 2)", None, 2),
        ("NEW.stars := nullif(NEW.stars, 2)", None, 2),
    ],
)
@pytest.mark.parametrize("keys", [(None, None), (11, 12)])
def test_a_trigger_may_turn_a_whole_row_into_another(failure_of, driver, change, sibling, rejected, keys):
    def two_rows(session):
        session.add(Review(id=keys[0], author="ANN", stars=rejected))
        session.add(Review(id=keys[1], author="ann", stars=sibling))

    error = failure_of(two_rows, *trigger_on("review", f"NEW.author := lower(NEW.author); {change}"))
    report = tracer.explain(error)
    assert any("rejected" in origin.frames()[-1].line for origin in report.origins)
    if keys[0] is None:
        assert report.details["statement"] == "INSERT of Review, row 2 of 2 fits the values in the error"
    else:
        assert report.certain


@pytest.mark.parametrize("driver", POSTGRESQL)
def test_a_row_whose_key_is_printed_in_any_column_stays_a_candidate(failure_of):
    """The table's columns may be in another order than the model's."""

    def three_rows(session):
        session.add(Book(id=1, title="a", shelf=3))
        session.add(Book(id=2, title="b", shelf=3))
        session.add(Book(id=4, title=None, shelf=1))

    report = tracer.explain(failure_of(three_rows))
    lines = [origin.location()[1] - three_rows.__code__.co_firstlineno for origin in report.origins]
    assert lines == [3, 1]


@pytest.mark.parametrize("driver", ["psycopg"])
def test_a_row_that_the_server_accepted_is_not_named_for_its_values(failure_of):
    def two_rows(session):
        session.add(Review(id=11, author="ann", stars=1))
        session.add(Review(id=12, author="ANN", stars=1))

    unique = "CREATE UNIQUE INDEX ON review (author)"
    error = failure_of(two_rows, unique, *trigger_on("review", "NEW.author := lower(NEW.author)"))
    assert "ANN" in tracer.explain(error).origins[0].frames()[-1].line
    assert tracer.explain(error).details["statement"] == "INSERT of Review, row 2 of 2"
