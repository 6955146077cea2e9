"""Each function makes a flush fail. Comments mark the lines that its report must name, and no others.

`# HERE` alone is certain. `# OR` is a further candidate with every driver, and `# OR ON SQLITE`,
`# OR ON POSTGRESQL` and `# OR UNLESS ON PSYCOPG` with those.
"""

import copy
from datetime import date

from sqlalchemy import select, text
from sqlalchemy.orm import make_transient
from sqlalchemy.orm.attributes import set_committed_value

from .models import (
    Account,
    Clerk,
    Club,
    Entry,
    Label,
    Member,
    Node,
    Pin,
    Post,
    Room,
    Savings,
    Seat,
    Step,
    Task,
    Team,
    Transfer,
)

SCENARIOS = {}


def scenario(function=None, *, only=None):
    def register(function):
        SCENARIOS[function.__name__] = function, only
        return function

    return register(function) if function else register


def stored(session, *objects):
    session.add_all(objects)
    session.commit()
    for each in objects:
        session.refresh(each)
    return objects


def members(session, count):
    return stored(session, *(Member(handle=f"m{n}", city="Oslo") for n in range(count)))


@scenario
def a_missing_column(session):
    session.add(Member(handle="ash", city="Oslo"))  # OR ON POSTGRESQL
    session.add(Member(handle="birch"))  # HERE
    session.add(Member(handle="cedar", city="Lima"))  # OR ON POSTGRESQL


@scenario
def a_null_in_a_batch_with_keys(session):
    session.add(Member(id=1, handle="ash", city="Oslo"))
    session.add(Member(id=2, handle="birch", city=None))  # HERE
    session.add(Member(id=3, handle="cedar", city="Lima"))


@scenario(only="sqlite")  # which stores a NaN as a null
def a_nan_before_a_null(session):
    session.add(Member(id=1, handle="ash", city=float("nan")))  # HERE
    session.add(Member(id=2, handle="birch", city=None))  # OR
    session.add(Member(id=3, handle="cedar", city="Lima"))


@scenario
def a_duplicate_in_a_batch(session):
    session.add(Member(id=1, handle="ash", city="Oslo"))  # OR UNLESS ON PSYCOPG
    session.add(Member(id=2, handle="ash", city="Lima"))  # HERE
    session.add(Member(id=3, handle="cedar", city="Pune"))  # OR


@scenario
def a_duplicate_of_a_stored_row_beside_one_in_the_batch(session):
    stored(session, Member(id=9, handle="ash", city="Oslo"))
    session.add(Member(id=1, handle="ash", city="Oslo"))  # HERE
    session.add(Member(id=2, handle="elm", city="Lima"))  # OR
    session.add(Member(id=3, handle="elm", city="Pune"))  # OR


@scenario
def a_duplicate_that_the_server_converts(session):
    session.add(Member(id=7, handle="ash", city="Oslo"))  # OR UNLESS ON PSYCOPG
    session.add(Member(id=7.0, handle="elm", city="Lima"))  # HERE


@scenario
def many_rows_from_one_line(session):
    for number in range(50):
        session.add(Member(id=number + 1, handle=f"m{number % 40}", city="Oslo"))  # HERE


@scenario
def a_later_page_of_a_batch(session):
    session.connection(execution_options={"insertmanyvalues_page_size": 2})
    session.add(Member(handle="ash", city="Oslo"))
    session.add(Member(handle="elm", city="Oslo"))
    session.add(Member(handle="fir", city="Oslo"))  # OR ON POSTGRESQL
    session.add(Member(handle="ash", city="Oslo"))  # HERE


@scenario
def a_batch_after_a_single_row(session):
    session.add(Member(handle="ash", city="Oslo"))
    session.add(Member(id=5000001, handle="elm", city="Oslo"))
    session.add(Member(id=5000002, handle="fir"))  # HERE


@scenario
def an_assignment_to_a_new_object(session):
    member = Member(handle="ash", city="Oslo")
    member.city = None  # HERE
    member.age = 3
    session.add(member)


@scenario
def an_innocent_assignment_to_a_new_object(session):
    member = Member(handle="ash", city="Oslo", age=-1)  # HERE
    session.add(member)
    member.city = "Lima"


@scenario
def a_row_that_refers_to_itself(session):
    head = Clerk()
    junior = Clerk(boss=head)
    head.boss = head  # HERE
    head.mentor = head
    session.add(junior)


@scenario
def rows_that_refer_to_each_other(session):
    head = Clerk()
    deputy = Clerk(boss=head)  # OR
    head.boss = deputy  # HERE
    session.add(Clerk(boss=deputy))


@scenario
def the_last_assignment(session):
    ash, elm = members(session, 2)
    ash.city = "Lima"
    elm.city = "Rome"
    elm.city = None  # HERE
    elm.age = 4


@scenario
def an_assignment_to_an_expired_object(session):
    ash, _ = members(session, 2)
    ash.city = "Lima"
    session.commit()
    ash.handle = "m1"  # HERE


@scenario
def an_assignment_of_sql(session):
    (ash,) = members(session, 1)
    ash.age = Member.id * -1  # HERE
    ash.city = "Lima"


@scenario(only="sqlite")
def a_tuple_in_place_of_a_text(session):
    (ash,) = stored(session, Member(handle="ash", city="Oslo"))
    ash.city = ("Lima",)  # HERE


@scenario
def an_assignment_that_changes_nothing(session):
    (ash,) = members(session, 1)
    ash.team_id = 404  # HERE
    ash.city = "Oslo"


@scenario
def a_foreign_key_beside_another_assignment(session):
    (ash,) = members(session, 1)
    ash.team_id = 404  # HERE
    ash.city = "Lima"  # OR ON SQLITE


@scenario
def a_foreign_key_among_nulls(session):
    session.add(Member(id=1, handle="ash", city="Oslo"))  # OR UNLESS ON PSYCOPG
    session.add(Member(id=2, handle="elm", city="Oslo", team_id=404))  # HERE


@scenario
def a_change_of_a_referenced_key(session):
    ash, elm = stored(session, Member(id=1, handle="a", city="x"), Member(id=2, handle="b", city="x"))
    stored(session, Pin(member_id=2))
    with session.no_autoflush:
        ash.id = 11  # OR UNLESS ON PSYCOPG
        elm.id = 12  # HERE


@scenario
def the_autoflush_of_another_query(session):
    (ash,) = members(session, 1)
    ash.age = -1  # HERE
    session.scalars(select(Club)).all()


@scenario
def a_savepoint(session):
    with session.begin_nested():
        session.add(Member(handle="ash"))  # HERE


@scenario
def a_type_that_raises(session):
    session.add(Member(handle="ash", city="Oslo", code="a"))
    member = Member(handle="elm", city="Oslo")
    member.code = "b"
    member.motto = 5  # HERE
    session.add_all([member, Member(handle="fir", city="Oslo", code="c")])


@scenario(only="sqlite")
def one_of_two_dates(session):
    (ash,) = members(session, 1)
    ash.left = "yesterday"  # HERE
    ash.joined = date(2020, 1, 1)


@scenario
def a_value_that_the_driver_refuses(session):
    session.add(Member(id=1, handle="ash", city="Oslo"))
    member = Member(id=2, handle="elm")
    member.city = object()  # HERE
    session.add_all([member, Member(id=3, handle="fir", city="Oslo")])


@scenario
def a_number_too_large(session):
    session.add(Member(handle="ash", city="Oslo", age=1))
    session.add(Member(handle="elm", city="Oslo", age=2**70))  # HERE


@scenario(only="postgresql")
def a_text_too_long(session):
    session.add(Member(handle="ash" * 20, city="Oslo"))
    session.add(Member(handle="elm", city="Oslo" * 20))  # HERE


@scenario(only="postgresql")
def a_text_for_a_number(session):
    session.add(Member(handle="ash", city="Oslo", age=1))
    session.add(Member(handle="elm", city="Oslo", age="old"))  # HERE


@scenario
def a_default_that_raises(session):
    session.add(Account(handle="ash"))
    session.add(Account(handle=5))  # HERE
    session.add(Account(handle="elm"))


@scenario
def changes_in_place(session):
    (ash,) = stored(session, Member(handle="ash", city="Oslo", settings={}))
    ash.settings["earlier"] = 1
    session.commit()
    ash.settings["theme"] = object()  # HERE
    ash.settings["size"] = 2  # OR


@scenario
def a_change_in_place_to_a_new_object(session):
    member = Member(handle="ash", city="Oslo", settings={"theme": object()})  # HERE
    member.settings["size"] = 2  # OR
    session.add(member)


@scenario
def a_value_set_without_an_event(session):
    member = Member(handle="ash", city="Oslo")  # OR
    set_committed_value(member, "city", None)  # HERE
    session.add(member)


@scenario
def a_partial_index(session):
    stored(session, Account(handle="ash", is_open=True))
    account = Account(handle="ash")  # OR
    account.is_open = True  # HERE
    session.add(account)


@scenario
def a_subclass_with_its_own_table(session):
    session.add(Savings(handle="ash", rate=1))
    session.add(Savings(handle="elm"))  # HERE


@scenario
def a_dataclass(session):
    session.add(Node("ash"))  # OR ON POSTGRESQL
    session.add(Node(None))  # HERE


@scenario
def a_constructor_of_the_programs(session):
    session.add(Transfer(None))  # HERE


@scenario
def a_constructor_that_changes_another_object(session):
    (account,) = stored(session, Account(handle="ash"))

    def withdraw(amount):
        account.balance -= amount  # HERE

    account.balance = 5
    account.handle = "elm"
    session.add(Transfer(10, withdraw))


@scenario
def a_stale_version(session):
    (account,) = stored(session, Account(handle="ash"))
    session.execute(text("UPDATE account SET version = 9"))
    account.balance = 5  # HERE


@scenario
def a_stale_delete(session):
    (account,) = stored(session, Account(handle="ash"))
    session.execute(text("UPDATE account SET version = 9"))
    session.delete(account)  # HERE


@scenario
def a_hook_that_refuses_an_insert(session):
    session.add(Transfer(1))
    session.add(Transfer(13))  # HERE
    session.add(Transfer(2))


@scenario
def a_hook_that_refuses_an_update(session):
    one, two = stored(session, Transfer(1), Transfer(2))
    one.amount = 13  # HERE
    two.amount = 3


@scenario
def a_hook_that_refuses_a_delete(session):
    one, two = stored(session, Transfer(1), Transfer(2))
    session.execute(text("UPDATE transfer SET amount = 13 WHERE amount = 2"))
    session.refresh(two)
    session.delete(one)
    session.delete(two)  # HERE


@scenario
def an_index_on_an_expression(session):
    stored(session, Label(name="a", text="Red"))
    label = Label(name="b")  # OR
    label.text = "RED"  # HERE
    session.add(label)


@scenario
def a_parent_that_is_taken_away(session):
    (entry,) = stored(session, Entry(team=Team(name="red")))
    assert entry.team
    entry.team = None  # HERE


@scenario
def a_merged_object(session):
    session.merge(Member(id=1, handle="ash"))  # HERE


@scenario
def a_merge_into_a_stored_object(session):
    (ash,) = members(session, 1)
    session.merge(Member(id=ash.id, city=None))  # HERE


@scenario
def a_copy(session):
    template = Member(handle="ash", city="Oslo")
    member = copy.deepcopy(template)
    member.city = None  # HERE
    session.add(member)


@scenario
def a_stored_object_made_new(session):
    (ash,) = members(session, 1)
    make_transient(ash)  # HERE
    ash.id = None
    session.add(ash)


@scenario
def an_object_that_takes_a_deleted_ones_row(session):
    (ash,) = members(session, 1)
    session.delete(ash)
    session.add(Member(id=ash.id, handle="elm", city=None))  # HERE


@scenario
def a_second_try_after_a_rollback(session):
    member = Member(handle="ash", age=-1)  # HERE
    session.add(member)
    try:
        session.flush()
    except Exception:
        session.rollback()
    member.city = "Oslo"
    session.add(member)


@scenario
def a_child_that_is_saved_by_cascade(session):
    good = Task(title="a")  # OR ON POSTGRESQL
    bad = Task()  # HERE
    team = Team(name="red", tasks=[good])
    team.tasks.append(bad)
    session.add(team)


@scenario
def a_delete(session):
    ash, elm = members(session, 2)
    stored(session, Pin(member_id=elm.id))
    with session.no_autoflush:
        session.delete(ash)  # OR ON SQLITE
        session.delete(elm)  # HERE
        session.delete(elm)


@scenario
def a_delete_that_cascades(session):
    task = Task(title="a")
    (team,) = stored(session, Team(name="red", tasks=[task]))
    stored(session, Pin(task_id=task.id))
    session.delete(team)  # HERE


@scenario
def a_delete_that_blanks_a_key(session):
    red, blue = stored(session, Team(name="red"), Team(name="blue", rooms=[Room()]))
    with session.no_autoflush:
        session.delete(red)
        session.delete(blue)  # HERE


@scenario
def a_delete_that_blanks_a_primary_key(session):
    (team,) = stored(session, Team(name="red", seats=[Seat(number=1)]))
    session.delete(team)  # HERE


@scenario
def a_removal_that_blanks_a_key(session):
    (team,) = stored(session, Team(name="red", rooms=[Room(), Room()]))
    team.rooms.pop()  # HERE
    team.rooms.append(Room())


@scenario
def an_orphan(session):
    task = Task(title="a")
    (team,) = stored(session, Team(name="red", tasks=[task]))
    stored(session, Pin(task_id=task.id))
    team.tasks.remove(task)  # HERE
    team.tasks.append(Task(title="b"))


@scenario
def the_child_of_an_orphan(session):
    step = Step()
    (team,) = stored(session, Team(name="red", tasks=[Task(title="a", steps=[step])]))
    stored(session, Pin(step_id=step.id))
    team.tasks = []  # HERE


@scenario
def a_write_only_collection(session):
    (team,) = stored(session, Team(name="red", entries=[Entry()]))
    entry = Entry()
    team.entries.add(entry)  # HERE


@scenario
def a_link_that_is_written_last(session):
    one, two, end = stored(session, Node("a"), Node("b"), Node("c"))
    one.next = end
    session.commit()
    session.refresh(end)
    two.name = "d"
    two.next = end  # HERE


@scenario
def an_association(session):
    lucky, unlucky, ash = stored(session, Club(id=12), Club(id=13), Member(handle="ash", city="Oslo"))
    (elm,) = stored(session, Member(handle="elm", city="Oslo"))
    with session.no_autoflush:
        ash.clubs.append(unlucky)  # HERE
        elm.clubs.append(lucky)  # OR ON SQLITE


@scenario
def an_association_whose_other_side_is_loaded_later(session):
    club, ash = stored(session, Club(id=13), Member(handle="ash", city="Oslo"))
    with session.no_autoflush:
        ash.clubs.append(club)  # HERE
        assert club.members == [ash]


@scenario
def the_same_from_the_other_side(session):
    club, ash = stored(session, Club(id=13), Member(handle="ash", city="Oslo"))
    with session.no_autoflush:
        club.members.append(ash)  # HERE
        assert ash.clubs == [club]


@scenario
def an_association_from_a_constructor(session):
    (club,) = stored(session, Club(id=13))
    session.add(Member(handle="ash", city="Oslo", clubs=[club]))  # HERE


@scenario(only="sqlite")  # asyncpg counts no rows
def an_association_that_is_gone(session):
    club = Club(id=1)
    (ash,) = stored(session, Member(handle="ash", city="Oslo", clubs=[club]))
    assert ash.clubs
    session.execute(text("DELETE FROM membership"))
    ash.clubs.remove(club)  # HERE


@scenario
def a_key_that_an_assignment_took_later(session):
    (ash,) = members(session, 1)
    session.add(Member(handle="birch", city="Oslo"))  # OR
    ash.handle = "birch"  # HERE


@scenario
def a_key_that_an_assignment_took_earlier(session):
    (ash,) = members(session, 1)
    ash.handle = "birch"
    session.add(Member(handle="birch", city="Oslo"))  # HERE


@scenario
def a_duplicate_that_was_added_first(session):
    first = Member(handle="birch", city="Oslo")  # OR
    second = Member(handle="birch", city="Lima")  # HERE
    session.add_all([second, first])


@scenario
def a_default_that_reads_another_column(session):
    stored(session, Post(title="ash"))
    post = Post(title="birch")  # OR
    post.title = "apple"  # HERE
    session.add(post)
