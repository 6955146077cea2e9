"""Random pipelines with one planted fault."""

import random
import re
from dataclasses import dataclass
from functools import cache

from . import catalogue, world

CHOICE = re.compile(r"<([^<>|]*)\|([^<>|]*)>")
APPLYING = re.compile(r"lf\.(filter|sort|select|with_columns|group_by)\(")
MARK = "  # culprit"
CALLER = "  # caller"
STEP = "  # applies it"
UPSTREAM = "  # upstream"
OTHER_TYPES = ["i", "f", "s", "t", "l", "b", "st"]
# A datetime as a size asks for billions of rows. Polars 1.34 crashes on the averages of nested types, and
# Polars 2 on `arctan2` of a struct, also untraced.
DANGEROUS = re.compile(r"c\('t'\)\.max|c\('(st|l)'\) \.ewm|arctan2\('st'")
SOURCES = [
    "pl.scan_parquet(folder / 'table.parquet')",
    "pl.scan_ipc(folder / 'table.ipc')",
    "pl.read_parquet(folder / 'table.parquet').lazy()",
]
# The share of each kind of fault.
FAULTS = {"missing column": 2, "wrong type": 2, "data": 3, "step": 2, "branch or file": 2}
UPSTREAM_FAULTS = {"dropped column": 2, "changed type": 2}  # an earlier step spoils the column `planted`
FAULTS |= UPSTREAM_FAULTS


def entries(text):
    return [" ".join(entry.split()) for entry in text.split(";")]


def sound(entry):
    return CHOICE.sub(r"\1", entry)


def broken(entry):
    return CHOICE.sub(r"\2", entry)


@dataclass
class Program:
    kind: str
    entry: str  # that holds the fault
    engine: str
    sound: str
    broken: str  # its lines are marked


class Writer:
    def __init__(self, folder):
        self.names = world.names(folder)
        self.table = world.table()
        self.rows = cache(self._rows)
        self.runs = cache(self._runs)
        self.expressions = []  # with X for the column, and that column
        for (column, namespace), text in catalogue.METHODS.items():
            for method in entries(text):
                brackets = "" if method.endswith(")") else "()"
                self.expressions.append((f"c(X) .{namespace}{method}{brackets}", column))
        for column, text in catalogue.FUNCTIONS.items():
            self.expressions += [(entry, column) for entry in entries(text)]

    def _rows(self, expression):
        """How many it gives, or None if it fails."""
        try:
            return self.table.lazy().select(eval(expression, self.names)).collect().height
        except Exception:
            return None

    def _runs(self, step):
        try:
            eval(step, self.names | {"lf": self.table.lazy()}).collect()
        except Exception:
            return False
        return True

    def program(self, seed):
        self.random = random.Random(seed)
        self.helpers = []
        self.count = 0
        (kind,) = self.random.choices(list(FAULTS), FAULTS.values())
        if kind in UPSTREAM_FAULTS:
            entry, planted = self._upstream_fault(kind)
        else:
            entry, *planted = self._fault(kind)
        stages = [self._innocent_stage() for _ in range(self.random.randint(1, 5))]
        places = sorted(self.random.randint(0, len(stages)) for _ in planted)
        for place, stage in reversed(list(zip(places, planted, strict=True))):
            stages.insert(place, stage)
        if kind == "data" and self.random.random() < 0.15:  # the same calls on sound data
            stages.insert(self.random.randint(0, len(stages)), self._applied([self._lines(sound(entry))]))
        body = [line for stage in stages for line in self._maybe_in_a_helper(stage)]
        source = f"lf = {self.random.choice(SOURCES)}" + UPSTREAM * (kind == "wrong type")
        text = "\n".join([*self.helpers, source, *body])
        engine = self.random.choice(["auto", "in-memory", "streaming"])
        return Program(kind, entry, engine, sound(text), broken(text))

    def _fault(self, kind):
        if kind == "step":
            entry = self._pick(catalogue.STEPS, self.runs, faulty=True)
            return entry, self._step(entry)
        if kind == "branch or file":
            entry = self._pick(catalogue.BRANCHES, self.runs, faulty=True)
            return entry, self._branch(entry)
        if kind == "data":
            entry = self._pick(catalogue.DATA_FAULTS, self.rows, faulty=True)
            lines = self._lines(entry, culprit=-1)
        elif kind == "missing column":
            template, column = self._template()
            entry = template.replace("X", f"'<{column}|absent>'")
            lines = self._lines(entry, culprit=0)
        else:
            template, column, other = self._mistyped(OTHER_TYPES)
            entry = template.replace("X", f"'<{column}|{other}>'")
            lines = self._lines(entry, culprit=-1)
        return entry, self._among_others(lines)

    def _upstream_fault(self, kind):
        """The stages that make the column, spoil it and use it."""
        if kind == "dropped column":
            entry = self.random.choice(entries(catalogue.DROPS))
            template, column = self._template()
        else:
            entry = self.random.choice(entries(catalogue.CHANGES_OF_TYPE))
            template, column, other = self._mistyped(OTHER_TYPES if "OTHER" in entry else ["s"])
            entry = entry.replace("COLUMN", column).replace("OTHER", other)
        lines = self._lines(template.replace("X", f"'<{column}|>'"), culprit=-(kind != "dropped column"))
        use = self._among_others([CHOICE.sub("planted", line) for line in lines])
        making = [f"lf = lf.with_columns(planted='{column}', spare=1)"]
        return entry, [making, self._step(entry, mark=UPSTREAM), use]

    def _mistyped(self, others):
        """A template, the column that it is meant for, and one that it fails on."""
        while True:
            template, column = self._template()
            other = self.random.choice(others)
            entry = template.replace("X", repr(other))
            can_be_text = self.rows(f"c('{column}').cast(pl.String)") or others is OTHER_TYPES
            if can_be_text and not DANGEROUS.search(entry) and self.rows(entry) is None:
                return template, column, other

    def _among_others(self, lines):
        expressions = [self._innocent_expression() for _ in range(self.random.randint(0, 2))]
        expressions.insert(self.random.randint(0, len(expressions)), lines)
        stage = self._applied(expressions)
        return [line + STEP * bool(APPLYING.search(line)) for line in stage]

    def _pick(self, text, runs, faulty=False):
        while True:
            entry = self.random.choice(entries(text))
            if (CHOICE.search(entry) or not faulty) and runs(sound(entry)):
                return entry if faulty else sound(entry)

    def _template(self):
        while True:
            template, column = self.random.choice(self.expressions)
            if self.rows(template.replace("X", repr(column))):
                return template, column

    def _innocent_stage(self):
        draw = self.random.random()
        if draw < 0.25:
            return self._step(self._pick(catalogue.STEPS, self.runs))
        if draw < 0.4:
            return self._branch(self._pick(catalogue.BRANCHES, self.runs))
        return self._applied([self._innocent_expression() for _ in range(self.random.randint(1, 3))])

    def _innocent_expression(self):
        if self.random.random() < 0.2:
            return self._lines(self._pick(catalogue.DATA_FAULTS, self.rows))
        template, column = self._template()
        return self._lines(template.replace("X", repr(column)))

    def _lines(self, entry, culprit=None):
        """An expression that fits beside the table's columns, with a call on each line."""
        lines = entry.replace(" .", "\n.").split("\n")
        if culprit is not None:
            lines[culprit] += MARK
        if self.rows(sound(entry)) not in (1, world.ROWS):
            lines.append(".implode()")
        return lines

    def _applied(self, expressions):
        """A step that uses these expressions."""
        arguments = [self._dressed(lines) for lines in expressions]
        form = self.random.choice(
            ["with_columns"] * 4 + ["select", "list", "generator", "filter", "agg", "sort"]
        )
        if form == "filter":
            tests = [line for lines in arguments for line in [*lines, ".is_null().cast(pl.Int8) >= 0,"]]
            return ["lf = lf.filter(", *tests, ")"]
        if form == "sort":
            keys = [line for lines in arguments for line in [*lines, ".is_null() & c('b'),"]]
            return ["lf = lf.sort([", *keys, "]).sort('id')"]
        named = [line for lines in arguments for line in [*lines, f".alias('{self._name()}'),"]]
        if form == "select":
            return ["lf = lf.select(pl.all(),", *named, ")"]
        if form == "list":
            return ["wanted = [", *named, "]", "lf = lf.with_columns(wanted)"]
        if form == "generator":
            return ["wanted = [", *named, "]", "lf = lf.with_columns(each for each in wanted)"]
        if form == "agg":
            joined = "lf = lf.join(groups, on='k', maintain_order='left')"
            return ["groups = lf.group_by('k').agg(", *named, ")", joined]
        return ["lf = lf.with_columns(", *named, ")"]

    def _dressed(self, lines):
        """Inside other expressions, and perhaps inside helpers."""
        for _ in range(self.random.randint(0, 2)):
            form = self.random.choice(["helper", "helper", "when", "and", "struct", "coalesce"])
            if form == "helper":
                lines = [self._helper("", ["return (", *lines, ")"])]
            elif form == "when":
                lines = ["pl.when(c('id') < 0)", ".then(None)", ".when(c('id') > 0)", ".then(", *lines, ")"]
            elif form == "coalesce":
                lines = ["pl.coalesce([", *lines, "])"]
            elif form == "and":
                lines = ["((c('id') > 0)", "& (", *lines, ".is_not_null())", "& (c('f') < 9))"]
            else:
                lines = ["pl.struct(", "left=c('k'),", "right=", *lines, ")"]
        return lines

    def _step(self, entry, target="lf", mark=MARK):
        lines = entry.replace("NEW", self._name()).replace(" .", "\n.").split("\n")
        return [f"{target} = (", *(line + mark * bool(CHOICE.search(line)) for line in lines), ")"]

    def _branch(self, entry):
        row = f"branch.select(pl.struct(pl.all()).implode().alias('{self._name()}'))"
        return [*self._step(entry, "branch"), f"lf = lf.join({row}, how='cross', maintain_order='left')"]

    def _maybe_in_a_helper(self, stage):
        if self.random.random() < 0.5:
            return stage
        return ["lf = " + self._helper("lf", [*stage, "return lf"])]

    def _helper(self, argument, body):
        """Defines it, and gives the call."""
        name = self._name()
        self.helpers += [f"def {name}({argument}):", *(f"    {line}" for line in body)]
        is_on_the_way = any(line.endswith((MARK, CALLER)) for line in body)
        return f"{name}({argument})" + CALLER * is_on_the_way

    def _name(self):
        self.count += 1
        return f"new{self.count}"
