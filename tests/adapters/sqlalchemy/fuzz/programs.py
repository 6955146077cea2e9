"""Writes a session of many similar lines, of which exactly one makes a flush fail."""

import random

from ..models import Club, Member, Pin, Room, Task, Team

STORED = 12  # of members; the one with id 1 and the first task of team 1 cannot be deleted
PRELUDE = [
    "from sqlalchemy import select",
    "from tests.adapters.sqlalchemy.models import *",
    "def program(session):",
]
LOADS = [
    "m = {each.id: each for each in session.scalars(select(Member))}",
    "teams = {each.id: each for each in session.scalars(select(Team))}",
    "clubs = {each.id: each for each in session.scalars(select(Club))}",
    "tasks = {each.id: each for each in session.scalars(select(Task))}",
    "rooms = {each.id: each for each in session.scalars(select(Room))}",
]
BAD_VALUES = {
    "null": ("city", "None"),
    "duplicate": ("handle", "'stored1'"),
    "check": ("age", "-7"),
    "foreign key": ("team_id", "404"),
    "type": ("code", "5"),
    "unfit value": ("city", "object()"),
    "overflow": ("age", "2**70"),
}
BAD_LINES = {
    "delete": "session.delete(m[1])",
    "cascade": "session.delete(teams[1])",
    "blanked by a delete": "session.delete(teams[2])",
    "orphan": "teams[1].tasks.remove(tasks[10])",
    "blanked by a removal": "teams[3].rooms.remove(rooms[3])",
    "association": "m[1].clubs.append(clubs[13])",
    "child": "teams[3].tasks.append(Task())",
}
FAULTS = [f"{value} in {place}" for value in BAD_VALUES for place in ("a constructor", "an assignment")]
FAULTS += BAD_LINES


def fill(session):
    session.add_all(Member(id=n, handle=f"stored{n}", city="Oslo") for n in range(1, STORED + 1))
    session.add_all(Club(id=n) for n in (11, 12, 13))
    for n in range(1, 7):
        tasks = [Task(id=10 * n + k, title="t") for k in range(3)]
        session.add(Team(id=n, name="t", tasks=tasks, rooms=[Room(id=n)] if n in (2, 3) else []))
    session.flush()
    session.add_all([Pin(member_id=1), Pin(task_id=10)])
    session.commit()


class Program:
    """`broken` differs from `sound` only in the line `planted_line`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.fault = self.random.choice(FAULTS)
        self.share_with_keys = self.random.choice([0, 0.5, 1])
        self.members = list(range(2, STORED + 1))
        self.loose_tasks = [11, 12, 31, 32, 41, 42]
        self.loose_teams = [5, 6]
        self.joined = set()
        self.untouchable = None  # the member and attribute at fault
        self.count = 1000
        lines = [*LOADS, f"session.autoflush = {self.random.random() < 0.5}"]
        lines += self.innocent_lines()
        bad, good = self.plant()
        self.planted_line = len(PRELUDE) + len(lines) + 1
        after = [*self.innocent_lines(), "session.commit()"]
        self.broken, self.sound = (
            "\n".join(PRELUDE + [f"    {line}" for line in [*lines, each, *after]]) + "\n"
            for each in (bad, good)
        )

    def number(self):
        self.count += 1
        return self.count

    def good_value(self, attribute):
        number = self.number()
        return str(number) if attribute == "age" else repr(f"text{number}")

    def construction(self):
        key = self.number()
        self.members.append(key)
        values = {name: self.good_value(name) for name in ("handle", "city", "age")}
        if self.random.random() < self.share_with_keys:
            values["id"] = str(-key)  # clear of those that the database makes

        def write(**given):
            arguments = ", ".join(f"{name}={value}" for name, value in (values | given).items())
            return f"m[{key}] = Member({arguments}); session.add(m[{key}])"

        return key, write

    def plant(self):
        if self.fault in BAD_LINES:
            if self.fault == "cascade":  # its tasks go with the team
                self.loose_tasks = [task for task in self.loose_tasks if task // 10 != 1]
            return BAD_LINES[self.fault], "pass"
        kind, _, place = self.fault.partition(" in ")
        attribute, value = BAD_VALUES[kind]
        if place == "a constructor":
            key, write = self.construction()
            self.untouchable = key, attribute
            return write(**{attribute: value}), write()
        key = self.random.choice(self.members[self.random.choice([0, -3]) :])
        self.untouchable = key, attribute
        return f"m[{key}].{attribute} = {value}", "pass"

    def innocent_lines(self):
        kinds = [self.new, self.assign, self.correct, self.loop, self.remove, self.relate, self.flush]
        chosen = self.random.choices(kinds, [6, 8, 1, 1, 2, 3, 1], k=self.random.randint(0, 14))
        return [line for kind in chosen for line in kind()]

    def new(self):
        return [self.construction()[1]()]

    def assign(self):
        key, attribute = (
            self.random.choice(self.members),
            self.random.choice(["handle", "city", "age", "code", "motto"]),
        )
        if (key, attribute) == self.untouchable:
            return []
        return [f"m[{key}].{attribute} = {self.good_value(attribute)}"]

    def correct(self):
        """A bad value that no flush sees."""
        key = self.random.choice(self.members)
        if (key, "city") == self.untouchable:
            return []
        return [f"m[{key}].city = None", f"m[{key}].city = {self.good_value('city')}"]

    def loop(self):
        return [f"for n in range(5): session.add(Member(handle=f'loop{self.number()}-{{n}}', city='Lima'))"]

    def remove(self):
        kind = self.random.choice(["member", "task", "team"])
        if kind == "task" and self.loose_tasks:
            task = self.loose_tasks.pop(self.random.randrange(len(self.loose_tasks)))
            return [f"teams[{task // 10}].tasks.remove(tasks[{task}])"]
        if kind == "team" and self.loose_teams:
            return [f"session.delete(teams[{self.loose_teams.pop()}])"]
        key = self.random.choice(self.members)
        if key > STORED or len(self.members) < 5 or (self.untouchable and key == self.untouchable[0]):
            return []
        if any(member == key for member, _ in self.joined):
            return []  # the flush would still insert its membership
        self.members.remove(key)
        return [f"session.delete(m[{key}])"]

    def relate(self):
        key, team, club = (
            self.random.choice(self.members),
            self.random.choice([3, 4]),
            self.random.choice([11, 12]),
        )
        lines = [f"teams[{team}].rooms.append(Room(id={self.number()}))"]
        lines.append(f"teams[{team}].tasks.append(Task(id={self.number()}, title='t'))")
        if (key, "team_id") != self.untouchable and "foreign key" not in self.fault:
            lines += [f"m[{key}].team = teams[{team}]", f"teams[{team}].members.append(m[{key}])"]
        if (key, club) not in self.joined:
            self.joined.add((key, club))
            lines += [f"m[{key}].clubs.append(clubs[{club}])", f"clubs[{club}].members.append(m[{key}])"]
        return [self.random.choice(lines)]

    def flush(self):
        return [
            self.random.choice(["session.flush()", "session.commit()", "session.scalars(select(Pin)).all()"])
        ]
