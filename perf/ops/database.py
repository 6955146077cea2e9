"""SQLAlchemy."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from typing import Any

from ..common import Work
from .web import ORDER_REQUEST, WEB, serve
from .workload import budget


class Sales:
    """One table, in SQLite in memory, which leaves no waiting to hide behind."""

    def __init__(self, rows: int) -> None:
        import sqlalchemy as sql
        from sqlalchemy import orm

        class Base(orm.DeclarativeBase):
            pass

        class Sale(Base):
            __tablename__ = "sale"
            id = sql.Column(sql.Integer, primary_key=True)
            shop = sql.Column(sql.Integer)
            item = sql.Column(sql.String)
            qty = sql.Column(sql.Integer)
            price = sql.Column(sql.Float)

        engine = sql.create_engine("sqlite://")
        Base.metadata.create_all(engine)
        self._rows, self.sale = rows, Sale
        self.session: Callable[[], Any] = lambda: orm.Session(engine)
        self._select, self._delete = sql.select, sql.delete

    def insert(self) -> None:
        with self.session() as session:
            session.execute(self._delete(self.sale))
            for row in range(self._rows):
                session.add(self.sale(shop=row % 100, item=f"item {row}", qty=row % 9, price=row / 4))
            session.commit()

    def update(self) -> None:
        with self.session() as session:
            for sale in session.scalars(self._select(self.sale)).all():
                sale.qty += 1
                sale.price += 1
            session.commit()


@budget(1.06, "An ORM object that is inserted", 300, "sqlalchemy")
def orm() -> Work:
    return Sales(300).insert


@budget(1.12, "An ORM object that is loaded, and changed twice", 300, "sqlalchemy")
def orm_update() -> Work:
    sales = Sales(300)
    sales.insert()
    return sales.update


@budget(1.03, "A FastAPI request with a database session", 50, *WEB, "sqlalchemy")
def fastapi_session() -> Work:
    """It is async and its driver is not, so that no thread makes the count depend on timing."""
    from fastapi import Depends, FastAPI

    sales, app = Sales(10), FastAPI()
    sales.insert()

    async def open_session() -> AsyncIterator[Any]:
        with sales.session() as session:
            yield session

    dependency = Depends(open_session)

    @app.get("/orders/{number}")
    async def order(number: int, currency: str, session: Any = dependency) -> dict[str, int | str]:
        sale = session.get(sales.sale, number)
        response = {"number": sale.id, "item": sale.item, "currency": currency}
        session.commit()
        return response

    return serve(app, ORDER_REQUEST, requests=50)
