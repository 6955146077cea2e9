"""Programs for SQLAlchemy's ORM, traced and untraced. SQLite in memory leaves no waiting to hide behind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .budget import overhead

type Work = Callable[[], object]

_ROWS = 2000


def _database() -> tuple[Any, Any]:
    """An engine, and the class of its one table."""
    from sqlalchemy import Column, Float, Integer, String, create_engine
    from sqlalchemy.orm import DeclarativeBase

    class Base(DeclarativeBase):
        pass

    class Sale(Base):
        __tablename__ = "sale"
        id = Column(Integer, primary_key=True)
        shop = Column(Integer, nullable=False)
        item = Column(String, nullable=False)
        qty = Column(Integer, nullable=False)
        price = Column(Float, nullable=False)

    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    return engine, Sale


def _insert(engine: Any, sale: Any) -> None:
    from sqlalchemy import delete
    from sqlalchemy.orm import Session

    with Session(engine) as session:
        session.execute(delete(sale))
        for number in range(_ROWS):
            session.add(sale(shop=number % 100, item=f"item {number}", qty=number % 9, price=number / 4))
        session.commit()


def _inserting() -> Work:
    engine, sale = _database()
    return lambda: _insert(engine, sale)


def _loading() -> Work:
    from sqlalchemy import select
    from sqlalchemy.orm import Session

    engine, sale = _database()
    _insert(engine, sale)

    def work() -> None:
        for _ in range(5):
            with Session(engine) as session:
                session.scalars(select(sale)).all()

    return work


BUDGETS = [
    overhead("inserting ORM objects", 1.10, _inserting, "sqlalchemy"),
    overhead("loading ORM objects", 1.02, _loading, "sqlalchemy"),
]
