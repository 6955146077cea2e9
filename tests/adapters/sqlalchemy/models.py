"""The tables of the tests, with one of each kind of constraint and relationship."""

from datetime import date

from sqlalchemy import (
    JSON,
    CheckConstraint,
    Column,
    ForeignKey,
    Index,
    String,
    Table,
    TypeDecorator,
    event,
    text,
)
from sqlalchemy.ext.mutable import MutableDict
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    MappedAsDataclass,
    WriteOnlyMapped,
    mapped_column,
    relationship,
)


class Base(DeclarativeBase):
    pass


class Upper(TypeDecorator):
    impl = String
    cache_ok = True

    def process_bind_param(self, value, dialect):
        return None if value is None else value.upper()


def initial(context):
    return (context.get_current_parameters()["handle"] or "?")[0]


membership = Table(
    "membership",
    Base.metadata,
    Column("member_id", ForeignKey("member.id"), primary_key=True),
    Column("club_id", ForeignKey("club.id"), CheckConstraint("club_id <> 13"), primary_key=True),
)


class Team(Base):
    __tablename__ = "team"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    members: Mapped[list["Member"]] = relationship(back_populates="team")
    rooms: Mapped[list["Room"]] = relationship()  # no backref, and its key cannot be null
    tasks: Mapped[list["Task"]] = relationship(cascade="all, delete-orphan")
    seats: Mapped[list["Seat"]] = relationship()
    entries: WriteOnlyMapped["Entry"] = relationship(passive_deletes=True)


class Member(Base):
    __tablename__ = "member"
    __table_args__ = (CheckConstraint("age >= 0", name="born"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    handle: Mapped[str] = mapped_column(unique=True)
    city: Mapped[str] = mapped_column("town", String(20))
    age: Mapped[int | None]
    joined: Mapped[date | None]
    left: Mapped[date | None] = mapped_column("left on")
    code: Mapped[str | None] = mapped_column(Upper)
    motto: Mapped[str | None] = mapped_column(Upper)
    settings: Mapped[dict | None] = mapped_column(MutableDict.as_mutable(JSON))
    tags: Mapped[dict | None] = mapped_column(JSON)
    team_id: Mapped[int | None] = mapped_column(ForeignKey("team.id"))
    team: Mapped[Team | None] = relationship(back_populates="members")
    clubs: Mapped[list["Club"]] = relationship(secondary=membership, back_populates="members")


class Club(Base):
    __tablename__ = "club"
    id: Mapped[int] = mapped_column(primary_key=True)
    members: Mapped[list[Member]] = relationship(secondary=membership, back_populates="clubs")


class Room(Base):
    __tablename__ = "room"
    id: Mapped[int] = mapped_column(primary_key=True)
    team_id: Mapped[int] = mapped_column(ForeignKey("team.id"))


class Task(Base):
    __tablename__ = "task"
    id: Mapped[int] = mapped_column(primary_key=True)
    title: Mapped[str]
    team_id: Mapped[int] = mapped_column(ForeignKey("team.id"))
    steps: Mapped[list["Step"]] = relationship(cascade="all, delete-orphan")


class Step(Base):
    __tablename__ = "step"
    id: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("task.id"))


class Pin(Base):
    """It keeps what it points at from being deleted, since no relationship knows of it."""

    __tablename__ = "pin"
    id: Mapped[int] = mapped_column(primary_key=True)
    member_id: Mapped[int | None] = mapped_column(ForeignKey("member.id"))
    task_id: Mapped[int | None] = mapped_column(ForeignKey("task.id"))
    step_id: Mapped[int | None] = mapped_column(ForeignKey("step.id"))


class Seat(Base):
    __tablename__ = "seat"
    team_id: Mapped[int] = mapped_column(ForeignKey("team.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)


class Entry(Base):
    __tablename__ = "entry"
    id: Mapped[int] = mapped_column(primary_key=True)
    team_id: Mapped[int] = mapped_column(ForeignKey("team.id"), unique=True)
    team: Mapped[Team] = relationship(overlaps="entries")


class Label(Base):
    __tablename__ = "label"
    __table_args__ = (Index("one_text", text("lower(text)"), unique=True),)
    name: Mapped[str | None] = mapped_column(primary_key=True, nullable=True)
    text: Mapped[str | None]


class Account(Base):
    __tablename__ = "account"
    __table_args__ = (
        Index(
            "one_open", "handle", unique=True, sqlite_where=text("is_open"), postgresql_where=text("is_open")
        ),
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    handle: Mapped[str | None]
    letter: Mapped[str] = mapped_column(default=initial)
    is_open: Mapped[bool] = mapped_column(default=False)
    balance: Mapped[int] = mapped_column(CheckConstraint("balance >= 0"), default=0)
    kind: Mapped[str]
    version: Mapped[int] = mapped_column()
    __mapper_args__ = {"polymorphic_on": "kind", "polymorphic_identity": "plain", "version_id_col": version}  # noqa: RUF012


class Savings(Account):
    __tablename__ = "savings"
    id: Mapped[int] = mapped_column(ForeignKey("account.id"), primary_key=True)
    rate: Mapped[int]
    __mapper_args__ = {"polymorphic_identity": "savings"}  # noqa: RUF012


class Transfer(Base):
    __tablename__ = "transfer"
    id: Mapped[int] = mapped_column(primary_key=True)
    amount: Mapped[int]

    def __init__(self, amount, withdraw=None):
        self.amount = amount
        if withdraw:
            withdraw(amount)


@event.listens_for(Transfer, "before_insert")
@event.listens_for(Transfer, "before_update")
@event.listens_for(Transfer, "before_delete")
def refuse_thirteen(mapper, connection, transfer):
    if transfer.amount == 13:
        raise ValueError("refused")


class Node(MappedAsDataclass, Base, eq=False):
    __tablename__ = "node"
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    name: Mapped[str]
    next_id: Mapped[int | None] = mapped_column(ForeignKey("node.id"), unique=True, init=False)
    next: Mapped["Node | None"] = relationship(remote_side="Node.id", post_update=True, default=None)


class Clerk(Base):
    __tablename__ = "clerk"
    id: Mapped[int] = mapped_column(primary_key=True)
    boss_id: Mapped[int | None] = mapped_column(ForeignKey("clerk.id"))
    boss: Mapped["Clerk | None"] = relationship(remote_side="Clerk.id", foreign_keys=boss_id)
    mentor_id: Mapped[int | None] = mapped_column(ForeignKey("clerk.id"))
    mentor: Mapped["Clerk | None"] = relationship(
        remote_side="Clerk.id", foreign_keys=mentor_id, post_update=True
    )


class Post(Base):
    __tablename__ = "post"
    id: Mapped[int] = mapped_column(primary_key=True)
    title: Mapped[str]
    letter: Mapped[str] = mapped_column(
        unique=True, default=lambda context: context.get_current_parameters()["title"][0]
    )
