"""Who holds a connection, and who detached, expired or spoiled what is used later."""

import asyncio
import copy
import gc
import logging
import random
import re
import sqlite3
import sys
import threading
import traceback
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tracer
from tests.support import blamed_line, caught, lines_of, note_of, run_python, write_source

pytest.importorskip("sqlalchemy", reason="SQLAlchemy is not installed")

from sqlalchemy import AsyncAdaptedQueuePool, ForeignKey, Integer, QueuePool, create_engine, event, exc, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, declarative_base, mapped_column, relationship
from sqlalchemy.orm.exc import DetachedInstanceError

from tests.adapters.sqlalchemy.databases import ASYNC
from tests.adapters.sqlalchemy.faulty_sessions import stored
from tests.adapters.sqlalchemy.models import Member, Team
from tracer._probes.printers.warnings import text_on_recorded
from tracer.adapters.sqlalchemy import connections, loads

DETACHED = "The object was detached from its session here:"
EXPIRED = "The object's attributes were expired here:"
Base = declarative_base()


class Shelf(Base):
    __tablename__ = "shelf"
    id = mapped_column(Integer, primary_key=True)
    books = relationship("Book", cascade="")
    query = relationship("Book", lazy="dynamic", viewonly=True)


class Book(Base):
    __tablename__ = "book"
    id = mapped_column(Integer, primary_key=True)
    shelf_id = mapped_column(ForeignKey("shelf.id"))


@pytest.fixture(autouse=True)
def always_traced(traced):
    pass


@pytest.fixture
def session():
    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        yield session
    engine.dispose()


@pytest.fixture
def make_engine(request):
    engines = []

    def make(driver, size):
        options = {"pool_size": size, "max_overflow": 0, "pool_timeout": 0.01}
        if driver != "pysqlite":
            pytest.importorskip(driver, reason=f"{driver} is not installed")
        if "sqlite" in driver:
            url, options["connect_args"] = f"sqlite+{driver}://", {"check_same_thread": False}
        else:
            url = f"postgresql+{driver}://{request.getfixturevalue('postgresql')}"
        if driver in ASYNC:
            return create_async_engine(url, poolclass=AsyncAdaptedQueuePool, **options)
        engines.append(create_engine(url, poolclass=QueuePool, **options))
        return engines[-1]

    yield make
    for engine in engines:
        engine.dispose()


def places(error):
    """The last line under each heading, with the ages taken out."""
    assert 'File "<' not in note_of(error).replace('File "<frozen', "")
    related = tracer.explain(error).related
    return {re.sub(r"\d+\.\d s", "T", heading): lines_of(each)[-1] for heading, each in related.items()}


# Held


@pytest.mark.parametrize("driver", ["pysqlite", "psycopg", "psycopg2"])
def test_a_timeout_shows_the_holders_by_line(make_engine, driver):
    engine, elsewhere = make_engine(driver, 3), make_engine(driver, 1)

    def keep():
        return take()

    take = engine.connect

    engine.connect().close()
    with elsewhere.connect(), Session(engine) as session:
        session.execute(text("SELECT 1"))
        with keep(), keep():
            error = caught(engine.connect)
    assert places(error) == {
        "Holder 1 of 2: 2 connections, the oldest held for T, were checked out here:": "return take()",
        "Holder 2 of 2: 1 connection, held for T, was checked out here:": 'session.execute(text("SELECT 1"))',
    }
    assert not tracer.explain(error).details


@pytest.mark.parametrize("driver", ASYNC)
def test_a_timeout_in_a_task_shows_the_holders_and_the_task(make_engine, driver):
    engine = make_engine(driver, 2)

    async def starve():
        await engine.connect()

    async def main():
        held = [await engine.connect() for _ in range(2)]
        try:
            await asyncio.create_task(starve())
        finally:
            for each in held:
                await each.close()
            await engine.dispose()

    error = caught(asyncio.run, main())
    assert blamed_line(error) == "await asyncio.create_task(starve())"
    assert places(error) == {
        "2 connections, the oldest held for T, were checked out here:": (
            "held = [await engine.connect() for _ in range(2)]"
        )
    }


def test_the_age_is_the_oldest_holders_and_unknown_ones_are_counted(make_engine):
    engine = make_engine("pysqlite", 3)
    with engine.connect():
        connections.forget()  # as if it had been taken before the trace
        with engine.connect():
            ((key, (origin, time, proxy)),) = connections._checkouts.items()
            connections._checkouts[key] = origin, time - 3600, proxy
            with engine.connect():
                report = tracer.explain(caught(engine.connect))
    assert [float(re.search(r"for (\S+) s", each)[1]) >= 3600 for each in report.related] == [True, False]
    assert report.details == {"other connections in use": 1}


def test_a_drivers_own_timeout_gets_no_holders():
    unused = [sqlite3.connect(":memory:")]

    def connect():
        if not unused:
            raise TimeoutError
        return unused.pop()

    pool = QueuePool(connect, pool_size=2)
    held = pool.connect()
    assert tracer.explain(caught(pool.connect)) is None
    held.invalidate()


def test_pending_lists_a_connection_while_it_is_held(make_engine):
    engine = make_engine("pysqlite", 1)
    with engine.connect() as _held_for_a_while:
        during = tracer.pending()
    after = tracer.pending()
    assert re.search(r"1 held \(a database connection for .* s\), taken here:\n.*\n.*as _held_for", during)
    assert "a database connection" not in after


def test_threads_that_take_return_and_drop_connections_never_get_anothers_line(make_engine):
    engine, lock, held = make_engine("pysqlite", 6), threading.Lock(), {}
    takers = [
        lambda: engine.raw_connection(),  # 0
        lambda: engine.raw_connection(),  # 1
        lambda: engine.raw_connection(),  # 2
    ]

    def step(seed):
        choice = random.Random(seed)
        with lock:
            if held and choice.random() < 0.3:
                proxy = choice.choice(list(held))
                del held[proxy]
                if choice.random() < 0.5:
                    proxy.close()
                del proxy  # which returns it too
                return None
            taker = choice.randrange(3)
            try:
                held[takers[taker]()] = taker
            except exc.TimeoutError as error:
                shown = {int(line[-1]): heading for heading, line in places(error).items()}
                counts = {key: int(re.search(r"(\d) connection", each)[1]) for key, each in shown.items()}
                assert counts == {each: list(held.values()).count(each) for each in held.values()}
                return "timed out"

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(step, range(100))).count("timed out") > 10
    held.clear()
    assert engine.pool.checkedout() == 0


def test_a_record_keeps_no_pool_alive():
    engine = create_engine("sqlite://", poolclass=QueuePool)
    engine.connect().close()
    pool = weakref.ref(engine.pool)
    engine.dispose()
    gc.collect()
    assert pool() is None
    assert not connections._checkouts


LEAK = """
    import asyncio, gc, sys
    from sqlalchemy import AsyncAdaptedQueuePool, text
    from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

    async def main():
        engine = create_async_engine(sys.argv[1], poolclass=AsyncAdaptedQueuePool)
        async with engine.connect():
            pass
        await AsyncSession(engine).scalar(text("SELECT 1"))
        await asyncio.sleep(0)
        gc.collect()
        await engine.dispose()

    asyncio.run(main())
"""


@pytest.mark.parametrize("driver", ASYNC)
def test_the_collectors_warning_shows_the_checkout(make_engine, driver, tmp_path):
    url = make_engine(driver, 1).url.render_as_string(hide_password=False)
    done = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", LEAK), url)
    note = done.stderr.partition("SAWarning: The garbage collector")[2].partition("never returned")[2]
    assert re.findall(r"line (\d+), in main", note) == ["9"], done.stderr


def test_the_collectors_warning_shows_the_checkout_once_when_it_is_an_error(make_engine, tmp_path):
    url = make_engine("aiosqlite", 1).url.render_as_string()
    script = write_source(tmp_path / "main.py", LEAK)
    done = run_python("-Werror::RuntimeWarning", "-m", "tracer", "run", script, url)  # as SAWarning is one
    assert "Exception ignored" in done.stderr
    assert re.findall(r"line (\d+), in main\n.*SELECT 1", done.stderr) == ["9"], done.stderr


@pytest.mark.parametrize("driver", ["psycopg", *ASYNC])
def test_a_drivers_own_connection_that_is_never_closed(driver, request):
    module = pytest.importorskip(driver)
    url = ":memory:" if driver == "aiosqlite" else f"postgresql://{request.getfixturevalue('postgresql')}"
    connect = getattr(module, "AsyncConnection", module).connect

    async def main():
        await connect(url)
        await asyncio.sleep(0.01)
        gc.collect()

    with warnings.catch_warnings(record=True, action="always") as seen:
        asyncio.run(main())
        gc.collect()
    notes = [text_on_recorded(each) or "" for each in seen]
    assert any(
        "The database connection was opened" in each and "await connect(url)" in each for each in notes
    )


@pytest.mark.skipif(sys.version_info < (3, 13), reason="sqlite3 does not warn yet")
def test_the_connection_of_an_engine_that_is_never_disposed_shows_no_generated_frame():
    with warnings.catch_warnings(record=True, action="always") as seen:
        with Session(create_engine("sqlite://")) as session:
            session.execute(text("SELECT 2"))
        del session
        gc.collect()
    (note,) = [each for each in map(text_on_recorded, seen) if each and "SELECT 2" in each]
    assert "<sqlalchemy generated" not in note


def test_a_sync_connection_that_the_collector_cannot_reset_shows_its_checkout(make_engine, caplog):
    def refuse(*_):
        raise OSError

    engine = make_engine("pysqlite", 1)
    event.listen(engine, "reset", refuse)
    with caplog.at_level(logging.ERROR, "sqlalchemy.pool"):
        engine.raw_connection()
        engine.raw_connection().close()
    dropped, closed = (record.exc_info[1] for record in caplog.records)
    assert places(dropped) == {connections.CHECKED_OUT: "engine.raw_connection()"}
    assert tracer.explain(closed) is None


# Detached and expired


def close(session, shelf):
    session.close()


def expunge(session, shelf):
    session.expunge(shelf)


def expunge_all(session, shelf):
    session.expunge_all()


def delete(session, shelf):
    session.delete(shelf), session.commit()


def commit(session, shelf):
    session.commit()


def rollback(session, shelf):
    session.rollback()


def expire(session, shelf):
    session.expire(shelf)


def expire_all(session, shelf):
    session.expire_all()


def savepoint(session, shelf):
    session.begin_nested(), setattr(shelf, "id", 5), session.get_nested_transaction().rollback()


def functions_under(error):
    note_of(error)
    return {heading: origin.frames()[-1].name for heading, origin in tracer.explain(error).related.items()}


@pytest.mark.parametrize("detach", [close, expunge, expunge_all])
@pytest.mark.parametrize("read", [lambda shelf: shelf.books, lambda shelf: shelf.query.filter_by(id=1)])
def test_a_detached_object_shows_its_last_detachment(session, detach, read):
    (shelf,) = stored(session, Shelf())
    for earlier in session.close, lambda: session.expunge(shelf):
        earlier()
        session.add(shelf)
    detach(session, shelf)
    session.close()  # which has nothing left to detach
    assert functions_under(caught(read, shelf)) == {DETACHED: detach.__name__}


def test_a_deleted_object_is_detached_by_the_commit(session):
    (shelf,) = stored(session, Shelf())
    delete(session, shelf)
    assert functions_under(caught(shelf.query.filter_by, id=1)) == {DETACHED: "delete"}


@pytest.mark.parametrize("cause", [commit, rollback, expire, expire_all, savepoint])
def test_an_expired_object_shows_its_expiry_too(session, cause):
    (shelf,) = stored(session, Shelf())
    cause(session, shelf)
    session.begin_nested().rollback()  # which leaves the object alone
    close(session, shelf)
    error = caught(getattr, shelf, "id")
    assert functions_under(error) == {EXPIRED: cause.__name__, DETACHED: "close"}
    assert tracer.explain(error).label == "the load of Shelf.id"


def test_objects_that_move_between_sessions_show_their_own_last_expiry(session):
    """SQLAlchemy's own event says which step really expired an object."""
    keys = [shelf.id for shelf in stored(session, *(Shelf() for _ in range(3)))]
    sessions, step, last, checked = [Session(session.bind) for _ in range(3)], None, {}, 0
    session.close()

    def expired(shelf, names):
        last[shelf] = step.__code__.co_firstlineno

    steps = [
        lambda one, shelf: one.commit(),
        lambda one, shelf: one.commit(),
        lambda one, shelf: (one.connection(), one.rollback()),
        lambda one, shelf: one.expire_all(),
        lambda one, shelf: one.expire(shelf),
        lambda one, shelf: one.expunge(shelf),
        lambda one, shelf: one.close(),
        lambda one, shelf: one.add(shelf),
        lambda one, shelf: one.add(shelf),
        lambda one, shelf: shelf.id,
        lambda one, shelf: shelves.append(one.get(Shelf, chance.choice(keys))),
    ]
    chance, shelves = random.Random(0), [sessions[0].get(Shelf, keys[0])]
    event.listen(Shelf, "expire", expired)
    try:
        for _ in range(1500):
            step, shelf = chance.choice(steps), chance.choice(shelves[-4:])
            try:
                step(chance.choice(sessions), shelf)
            except DetachedInstanceError as error:
                assert tracer.explain(error).related[EXPIRED].location()[1] == last[shelf]
                checked += 1
            except exc.InvalidRequestError:
                pass  # the object is in another session, or in none
    finally:
        event.remove(Shelf, "expire", expired)
        for each in sessions:
            each.close()
    assert checked > 15


def test_a_bulk_statement_that_expires_an_object_is_named_and_not_an_earlier_commit(session):
    (book,) = stored(session, Book(shelf_id=1))
    session.refresh(book)
    session.expire(book, ["shelf_id"])
    session.query(Book).filter_by(shelf_id=2).delete("evaluate")
    session.close()
    assert places(caught(getattr, book, "id"))[EXPIRED].endswith('.delete("evaluate")')


def test_a_value_that_the_server_makes_is_expired_by_the_flush(session):
    (book,) = stored(session, Book())
    session.refresh(book)
    book.shelf_id = text("NULL")
    session.flush()
    session.close()
    assert places(caught(getattr, book, "shelf_id"))["The attribute was expired here:"] == "session.flush()"
    session.add(book)
    commit(session, book)
    close(session, book)
    assert functions_under(caught(getattr, book, "shelf_id")) == {EXPIRED: "commit", DETACHED: "close"}


def test_a_copy_or_the_object_of_a_dropped_session_has_no_line(session):
    (shelf,) = stored(session, Shelf())
    session.close()
    assert tracer.explain(caught(getattr, copy.deepcopy(shelf), "books")) is None
    Session(session.bind).add(shelf)
    gc.collect()
    assert tracer.explain(caught(getattr, shelf, "books")) is None


def test_a_close_is_remembered_for_as_long_as_one_of_its_objects_lives(session):
    (kept,) = stored(session, Shelf(id=1))
    close(session, kept)
    for _ in range(300):
        shelf = session.get(Shelf, 1)
        session.commit()
        session.close()
    del shelf
    assert max(map(len, [loads._by_map.references, loads._by_map.closed, loads._by_map.expired])) <= 64
    assert functions_under(caught(getattr, kept, "books")) == {DETACHED: "close"}


@pytest.mark.filterwarnings("ignore:coroutine 'Connection.cursor' was never awaited")  # also untraced
@pytest.mark.parametrize("driver", ASYNC)
def test_async_sessions_show_the_commit_and_the_close(open_database, driver):
    database = open_database(driver)

    async def main():
        async with AsyncSession(database.engine) as session:
            session.add(team := Team(name="red"))
            await session.flush()
            await session.refresh(team)
            never_loaded = caught(getattr, team, "members")
            await session.commit()
            expired = caught(getattr, team, "name")
        return never_loaded, expired, caught(getattr, team, "name")

    never_loaded, expired, detached = database.loop.run_until_complete(main())
    assert "greenlet_spawn" in str(never_loaded)
    assert tracer.explain(never_loaded) is None
    assert places(expired) == {EXPIRED: "await session.commit()"}
    assert places(detached)[DETACHED] == "async with AsyncSession(database.engine) as session:"
    del never_loaded, expired, detached
    gc.collect()


def test_another_error_in_a_load_gains_no_note(session):
    (shelf,) = stored(session, Shelf())
    session.execute(text("DELETE FROM shelf"))
    session.commit()
    assert tracer.explain(caught(getattr, shelf, "id")) is None


# Spoiled


@pytest.mark.parametrize("driver", ["pysqlite", "psycopg", *ASYNC])
def test_a_pending_rollback_shows_the_swallowed_failure(open_database, driver):
    def swallow(session):
        session.add(Member(handle="ash"))
        caught(session.flush)
        return caught(session.execute, text("SELECT 1"))

    related = tracer.explain(open_database(driver).run(swallow)).related
    made, flushed = related.values()
    assert next(iter(related)) == "An earlier flush failed on the new Member, made here:"
    assert lines_of(made)[-1] == 'session.add(Member(handle="ash"))'
    assert "caught(session.flush)" in lines_of(flushed)


def test_a_pending_rollback_keeps_candidates_as_candidates(session):
    session.add(Shelf(id=1))
    session.add(Shelf(id=1))
    caught(session.flush)
    *candidates, _ = places(caught(session.commit))
    assert [re.search(r"Candidate \d", each)[0] for each in candidates] == ["Candidate 1", "Candidate 2"]


def test_a_pending_rollback_shows_who_invalidated_the_connection(make_engine):
    with make_engine("pysqlite", 1).connect() as connection:
        connection.begin()
        connection.invalidate()
        connection.invalidate(None)
        error = caught(connection.execute, text("SELECT 1"))
    assert places(error) == {"The connection was invalidated here:": "connection.invalidate()"}


# Warnings from a flush


def outside_the_session(session):
    book = Book()  # HERE
    session.add(Shelf(books=[book]))


def already_deleted(session):
    (shelf,) = stored(session, Shelf())
    session.execute(text("DELETE FROM shelf"))
    session.delete(shelf)  # HERE


def same_identity(session):
    (session.info["kept"],) = stored(session, Shelf(id=1))
    session.execute(text("DELETE FROM shelf"))
    session.add(Shelf(id=1))  # HERE


@pytest.mark.parametrize("prepare", [outside_the_session, already_deleted, same_identity])
@pytest.mark.parametrize("action", ["always", "error"])
def test_a_warning_from_a_flush_has_the_objects_line(session, prepare, action):
    prepare(session)
    with warnings.catch_warnings(record=True, action=action) as seen:
        raised = caught(session.flush) if action == "error" else session.flush()
    for warning in [raised] if raised else [seen[0].message, seen[-1].message]:
        note = "".join(traceback.format_exception(warning)).partition("was built here:")[2]
        assert "# HERE" in note
    if not raised:
        assert "# HERE" in text_on_recorded(seen[0])  # for pytest's report
