"""One way to run a function with a session, whichever the driver."""

import asyncio

from sqlalchemy import create_engine, event, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from .models import Base

SQLITE = ["pysqlite", "aiosqlite"]
POSTGRESQL = ["psycopg", "psycopg2", "asyncpg"]
ASYNC = ["aiosqlite", "asyncpg"]


def enforce_foreign_keys(connection, _):
    connection.cursor().execute("PRAGMA foreign_keys = ON")


class Database:
    def __init__(self, driver, server=None):
        self.is_sqlite = driver in SQLITE
        url = f"sqlite+{driver}://" if self.is_sqlite else f"postgresql+{driver}://{server}"
        self.loop = asyncio.new_event_loop() if driver in ASYNC else None
        self.engine = create_async_engine(url) if self.loop else create_engine(url)
        if self.is_sqlite:
            event.listen(getattr(self.engine, "sync_engine", self.engine), "connect", enforce_foreign_keys)
        self.run(create_tables)

    def run(self, function):
        if self.loop:
            return self.loop.run_until_complete(self._run_async(function))
        with Session(self.engine) as session:
            return function(session)

    async def _run_async(self, function):
        async with AsyncSession(self.engine) as session:
            return await session.run_sync(function)

    def empty(self):
        self.run(delete_rows)

    def close(self):
        if self.loop:
            self.loop.run_until_complete(self.engine.dispose())
            self.loop.close()
        else:
            self.engine.dispose()


def create_tables(session):
    Base.metadata.create_all(session.connection())
    if session.bind.name == "postgresql":  # its sequences take no notice of the keys that tests choose
        for table in "member", "task", "room":
            session.execute(text(f"ALTER SEQUENCE {table}_id_seq RESTART 100000"))
    session.commit()


def delete_rows(session):
    for table in reversed(Base.metadata.sorted_tables):
        session.execute(table.delete())
    session.commit()
