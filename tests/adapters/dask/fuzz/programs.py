"""Draws a program with one planted fault. Each step is built as it is drawn, so that the next one fits."""

import random
from dataclasses import dataclass, field

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import xarray as xr

from .files import FORMATS, Format
from .kinds import KINDS
from .surface import Method, call_of, is_lazy, methods, namespace

_STARTS = {"array": 25, "frame": 38, "bag": 8, "delayed": 5, "data_array": 13, "dataset": 11}
_TRIES = 30


@dataclass
class Step:
    target: str
    text: str
    in_helper: bool = False
    method: Method | None = None
    role: str = "healthy"  # or "poison" or "upstream", which prepare the "fault"


@dataclass
class Program:
    seed: int
    steps: list[Step] = field(default_factory=list)
    format: Format | None = None
    is_damaged: bool = False
    fault: str | None = None  # what its upstream step does

    def text(self, without=(), sought="fault"):
        """The source, and the lines that lead to the step whose role is sought, outermost first."""
        lines, culprit = [], []
        for number, step in enumerate(self.steps):
            text = step.text
            if step.role in without:
                text = "x"
            if step.in_helper:
                lines += [f"def step_{number}(x):", f"    return {text}", f"{step.target} = step_{number}(x)"]
            else:
                lines.append(f"{step.target} = {text}")
            if step.role == sought:
                culprit = [len(lines), len(lines) - 1][: 1 + step.in_helper]
        return "\n".join(lines) + "\n", culprit

    def prepare(self, folder, is_healthy=False):
        """Writes the files, and gives the names that the program runs with."""
        folder.mkdir()
        if self.format is not None:
            with dask.config.set(scheduler="sync"):
                self.format.write(folder, self.seed, self.is_damaged and not is_healthy)
        return namespace(self.seed, folder)


def draw(seed, folder, pickles, start=None):
    """None if no fault could be planted. `pickles` says whether the scheduler pickles its tasks."""
    with dask.config.set(scheduler="sync"):
        return _Drawing(seed, folder, pickles, start).finish()


class _Drawing:
    def __init__(self, seed, folder, pickles, start):
        self.choose = choose = random.Random(seed)
        self.pickles = pickles
        self.kind = start or choose.choices(list(_STARTS), list(_STARTS.values()))[0]
        self.program = program = Program(seed)
        formats = [each for each in FORMATS if each.kind == self.kind]
        if formats and choose.random() < 0.35:
            program.format = choose.choice(formats)
            program.is_damaged = choose.random() < 0.4
        self.names = program.prepare(folder) | {"x": None}

    def finish(self):
        program = self.program
        source = KINDS[self.kind].source if program.format is None else program.format.reader
        if not self.add(Step("x", source, role="fault" if program.is_damaged else "healthy")):
            return None
        count = self.choose.randint(2, 8)
        place = None if program.is_damaged else self.choose.randrange(count)
        for number in range(count):
            attempt = self.add_fault if number == place else self.add_healthy
            if not any(attempt() for _ in range(_TRIES)):
                return None
        end = self.choose.choice(KINDS[self.kind].ends)
        if self.names["side"]:
            end = "dask.compute(x, side)"
        program.steps.append(Step("_", end))
        return program

    def build(self, text, **names):
        try:
            return eval(text, self.names | names)
        except Exception:
            return None

    def add(self, step, value=None):
        if value is None:
            value = self.build(step.text)
        if not is_lazy(value):
            return False
        step.in_helper = step.text != "x" and self.choose.random() < 0.25 and bool(self.program.steps)
        self.names[step.target] = value
        self.program.steps.append(step)
        return True

    def add_healthy(self):
        if self.choose.random() < 0.25:
            kind, texts = self.choose.choice(list(KINDS[self.kind].becomes.items()))
            if not self.add(Step("x", self.choose.choice(texts))):
                return False
            self.kind = kind
            return True
        method, text = self.pick()
        value = self.build(text)
        if not is_lazy(value):
            return False
        self.use(Step("y", text, method=method), value, "x")
        return True

    def add_fault(self):
        kind, luck = KINDS[self.kind], self.choose.random()
        if self.pickles and luck < 0.08:
            return self.add(Step("x", kind.unpicklable, role="fault"))
        if luck < 0.02:
            return self.add(Step("x", self.choose.choice(kind.faults), role="fault"))
        method, text = self.pick()
        poisoned = self.build(kind.poison)
        value = self.build(text, x=poisoned)
        if not is_lazy(value) or not _fails(value) or _fails(poisoned):
            return self.choose.random() < 0.1 and self.add(
                Step("x", self.choose.choice(kind.faults), role="fault")
            )
        self.add(Step("kept", "x"))
        self.add(Step("x", kind.poison, role="poison"), poisoned)
        self.use(Step("y", text, method=method, role="fault"), value, "kept")
        return True

    def pick(self):
        while True:
            method = self.choose.choice(methods(self.kind))
            if call_of(method).text is not None:
                return method, call_of(method).text

    def use(self, step, value, before):
        """A result like x takes its place. Any other is folded into x, or is computed beside it."""
        if _is_like(value, self.names["x"]):
            step.target = "x"
            self.add(step, value)
            return
        self.add(step, value)
        if before != "x":
            self.add(Step("x", before))
        if self.kind == "frame" and isinstance(value, dd.Series) and value.dtype == float:
            if self.build("y.divisions == x.divisions") and self.add(Step("x", "x.assign(v=y)")):
                return
        folded = self.choose.choice(KINDS[self.kind].fold)
        result = self.build(folded)
        if self.choose.random() < 0.6 and _is_like(result, self.names["x"]):
            self.add(Step("x", folded), result)
        else:
            self.names["side"] = [*self.names["side"], value]
            self.program.steps.append(Step("side", "[*side, y]"))


def _fails(collection):
    """Before its pieces are joined."""
    try:
        collection.persist()
    except Exception:
        return True
    return False


def _holds_numbers(bag):
    try:
        return all(type(item) is float for item in bag)
    except Exception:
        return True  # the fault is upstream


def _is_like(value, x):
    if type(value) is not type(x):
        return False
    if isinstance(x, dd.DataFrame):
        return value.dtypes.equals(x.dtypes)
    if isinstance(x, xr.Dataset):
        return list(value) == ["v"] and _is_like(value.v, x.v)
    if isinstance(x, xr.DataArray):
        return value.dims == x.dims and value.coords.equals(x.coords) and _is_like(value.data, x.data)
    if isinstance(x, da.Array):
        return value.shape == x.shape and value.dtype == x.dtype
    if isinstance(x, db.Bag):
        return _holds_numbers(value)
    return True
