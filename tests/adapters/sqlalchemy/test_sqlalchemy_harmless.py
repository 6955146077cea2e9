"""Tracing changes no result, keeps nothing alive, and fits the installed version."""

import gc
import pickle
import weakref

import pytest

import tracer
from tests.support import blamed_line, caught, run_python, write_source

pytest.importorskip("sqlalchemy", reason="SQLAlchemy is not installed")

from sqlalchemy import ForeignKey, Integer, create_engine, event, inspect, select
from sqlalchemy.orm import DeclarativeBase, Session, mapped_column, relationship

from tests.adapters.sqlalchemy.faulty_sessions import SCENARIOS
from tests.adapters.sqlalchemy.fuzz.programs import fill
from tests.adapters.sqlalchemy.models import Base, Club, Member, Task, Team
from tracer.adapters.sqlalchemy import progress, records


def statements_of(session):
    seen = []
    event.listen(session.connection(), "before_cursor_execute", lambda *given: seen.append(given[2]))
    return seen


def observe_a_session(session):
    fill(session)
    statements = statements_of(session)
    new, old = Member(id=50, handle="ash", city="Oslo"), session.get(Member, 2)
    new.age = old.age = 3
    seen = [pickle.dumps(new), pickle.dumps(old), sorted(vars(new)), sorted(vars(inspect(new)))]
    session.add(new)
    new.clubs.append(session.get(Club, 11))
    team = session.get(Team, 4)
    team.tasks.append(Task(id=99, title="t"))
    session.delete(session.get(Team, 5))
    session.flush()
    seen.append(pickle.dumps(old))
    for table in Base.metadata.sorted_tables:
        if table.name != "pin":  # its keys come from a sequence
            seen.append(session.execute(select(table).order_by(*table.primary_key)).all())
    return seen, sorted(statements)


@pytest.mark.parametrize("driver", ["pysqlite", "psycopg"])
def test_rows_pickles_and_statements_are_the_same(open_database, driver):
    untraced = open_database(driver).run(observe_a_session)
    with tracer.trace():
        assert open_database(driver).run(observe_a_session) == untraced


@pytest.mark.parametrize("name", ["a_duplicate_in_a_batch", "the_child_of_an_orphan", "an_association"])
def test_finding_the_line_runs_no_statement_and_leaves_the_error(open_database, name):
    def fail(session):
        statements = []
        event.listen(
            session.bind, "before_cursor_execute", record := lambda *given: statements.append(given[2])
        )
        try:
            SCENARIOS[name][0](session)
            error = caught(session.commit)
        finally:
            event.remove(session.bind, "before_cursor_execute", record)
        return type(error), str(error.orig), sorted(statements)

    untraced = open_database("pysqlite").run(fail)
    with tracer.trace():
        assert open_database("pysqlite").run(fail) == untraced


def count_records():
    gc.collect()
    tables = records._made, records._assigned, records._changes, progress._count_at_start, progress.rows_done
    return tuple(map(len, tables))


def test_nothing_outlives_its_objects(open_database, traced):
    def fail(session):
        fill(session)
        member = Member(id=50, handle="ash", city="Oslo")
        member.age = -1
        session.delete(session.get(Member, 2))
        team = session.get(Team, 4)
        team.members += [member, Member(id=51, handle="elm", city="Oslo", age=1)]
        error = caught(session.commit)
        assert all(count_records())
        return tracer.explain(error), weakref.ref(member)

    report, member = open_database("pysqlite").run(fail)
    assert not any(count_records())
    assert member() is None
    assert report.origins


def test_an_object_dies_without_the_collector(traced):
    member = Member(handle="ash")
    member.city = "Oslo"
    state = weakref.ref(inspect(member))
    del member
    assert state() is None


def test_a_local_class_of_a_value_is_not_kept(traced):
    class City:
        pass

    Member(handle="ash", city=City())
    kind = weakref.ref(City)
    del City
    gc.collect()
    assert kind() is None


def test_loading_records_nothing(open_database):
    database = open_database("pysqlite")
    database.run(fill)
    with tracer.trace():
        loaded = database.run(lambda session: session.scalars(select(Member)).all())
        assert loaded
        assert count_records()[:3] == (0, 0, 0)


def test_the_probes_fit_and_core_alone_does_not_load_the_orm(tmp_path):
    program = """
        import sys, sqlalchemy
        print("tracer.adapters.sqlalchemy" in sys.modules, "sqlalchemy.orm" in sys.modules)
        import sqlalchemy.orm
    """
    done = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", program))
    assert (done.stdout, done.stderr) == ("True False\n", "")


def test_explaining_a_cycle_does_not_load_the_objects_that_were_replaced():
    class Root(DeclarativeBase):
        pass

    class Stop(Root):
        __tablename__ = "stop"
        id = mapped_column(Integer, primary_key=True)
        code = mapped_column(Integer, unique=True)
        next_code = mapped_column(ForeignKey("stop.code"))  # no primary key, so loading it takes a query
        next = relationship("Stop", remote_side=[code])

    def close_a_ring():
        engine = create_engine("sqlite://")
        Root.metadata.create_all(engine)
        with Session(engine) as session:
            session.add_all(Stop(id=number, code=number, next_code=number + 10) for number in range(20))
            session.commit()
            ring = [session.get(Stop, number) for number in range(5)]
            statements = statements_of(session)
            for stop, following in zip(ring, ring[1:] + ring[:1], strict=True):
                stop.next = following
            error = caught(session.flush)
        engine.dispose()
        return error, statements

    _, untraced = close_a_ring()
    with tracer.trace():
        error, statements = close_a_ring()
    assert statements == untraced
    assert blamed_line(error) == "stop.next = following"
