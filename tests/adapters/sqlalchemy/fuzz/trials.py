"""Runs the random sessions for `python -m tests.fuzz sqlalchemy`."""

from contextlib import ExitStack, closing, contextmanager

import tracer
from tests.fuzz.judge import Trial

from ..databases import POSTGRESQL, SQLITE, Database
from ..postgres import find_programs, running_server
from .programs import Program, fill


@contextmanager
def trials(folder, driver=None, database=None):
    """By default the drivers take turns. A test gives a `database` that it has open."""
    with ExitStack() as stack:
        databases = [database] if database else _open([driver] if driver else SQLITE + POSTGRESQL, stack)
        stack.enter_context(tracer.trace())
        yield lambda seed: _trial(seed, databases[seed % len(databases)], folder)


def _open(drivers, stack):
    server = None
    if set(drivers) & set(POSTGRESQL):
        if find_programs() is None:
            raise SystemExit("No PostgreSQL server is installed. Use `--with driver=pysqlite`.")
        server = stack.enter_context(running_server(find_programs()))
    return [stack.enter_context(closing(Database(driver, server))) for driver in drivers]


def _trial(seed, database, folder):
    program, path = Program(seed), folder / f"program_{seed}.py"
    error = _error_of(database, program.broken, path)
    if error is None:
        return None
    return Trial(
        program.broken,
        error,
        lambda origin: origin.location() == (str(path), program.planted_line),
        kind=database.engine.driver,
        has_another_fault=lambda: _error_of(database, program.sound, folder / f"sound_{seed}.py") is not None,
    )


def _error_of(database, source, path):
    path.write_text(source)
    namespace = {}
    exec(compile(source, str(path), "exec"), namespace)
    database.empty()
    database.run(fill)
    try:
        database.run(namespace["program"])
    except Exception as error:
        return error
    return None
