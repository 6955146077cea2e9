"""Writes random NumPy programs that run both eagerly and deferred, as `executor` is bound.

Every value has four elements until a fault is planted, and every op feeds the result. So the deferred
run needs each op that the eager one runs.
"""

import random

INPUTS = """\
x = executor.placeholder("x")
größe = executor.asarray(np.linspace(0.5, 2, 4))
fixed = executor.asarray([0.1, 0.2, 0.3, 0.4])
short = executor.asarray(np.ones(3))
table = executor.asarray(np.ones((2, 4)))
"""

# Each hole takes an expression. Some of these fail on `short`, or on a large negative number.
FORMS = [
    "({} + {})",
    "({} - {} * 0.5)",
    "np.add({}, {})",
    "np.maximum({}, {})",
    "np.where({} > 0, {}, 1.0)",
    "np.tanh({})",
    "(-{})",
    "abs({})",
    "(np.ones(4) + {})",
    "(np.float64(0.5) * {})",
    "({} @ np.eye(4))",
    "{}[::-1]",
    "{}[[3, 2, 1, 0]]",
    "{}.reshape(2, 2).T.ravel()",
    "({}.mean() + {})",
    "np.stack([{}, {}]).sum(axis=0)",
    "np.sqrt({} + 1e6)",
    "np.log(1e6 + {})",
    "(({} + 1e6) ** 0.5)",
    "(fixed * 2 + {})",
    "executor.apply(np.add, {}, {})",
    '(len("naïve 名前 🙂") * 0.1 * {})',
    "({}\n    + {})",
    "np.minimum(\n    {},\n    {},\n)",
    "({}\n    .clip(-1e9, 9)\n    .reshape(4)\n)",
]
# The first of each list spoils a value, which fails only in some later op.
SHAPE_FAULTS = [
    "{}[:3]",
    "({} * short)",
    "({} + (fixed + executor.asarray([1, 2, 3])))",
    "({} + table[5])",
    "{}.reshape(5)",
    "{}.mT",
    "np.linalg.inv({})",
    "np.concatenate([{}, table])",
    "executor.apply(float, {})",
]
NAN_FAULTS = ["({} - 1e9)", "np.log(-1 - abs({}))", "({} + 1 / (fixed - fixed))", "np.exp(abs({}) + 1e3)"]


class Writer:
    """Writes one file. `interfaces` are the names that it may call through executor.interface."""

    def __init__(self, seed, faults, interfaces=()):
        self.random = random.Random(seed)
        self.faults = faults
        self.calls = [f'executor.interface("{name}")({{}}, {{}})' for name in interfaces]
        self.fault_rate = 0.015
        self.planted = 0
        self.count = 0
        self.lines = [INPUTS]

    def name(self, kind):
        self.count += 1
        return f"{kind}_{self.count}"

    def expression(self, names, depth):
        """Uses the first of `names` for certain, and perhaps the others."""
        if self.random.random() < self.fault_rate:
            self.planted += 1
            return self.random.choice(self.faults).format(self.expression(names, depth))
        if depth <= 0:
            return names[0]
        roll = self.random.random()
        if roll < 0.3 and self.calls:
            return self.filled(self.random.choice(self.calls[-5:]), names, depth)
        if roll < 0.65:
            return self.filled(self.random.choice(FORMS), names, depth)
        write = self.random.choice([self.repeated, self.comprehension, self.closure, self.cond, self.loop])
        return write(names, depth - 1)

    def filled(self, form, names, depth):
        others = [self.random.sample(names, len(names)) for _ in range(form.count("{}") - 1)]
        parts = [self.expression(names, depth - 1), *(self.expression(other, depth - 2) for other in others)]
        self.random.shuffle(parts)
        return form.format(*parts)

    def repeated(self, names, depth):
        return "({0} + {0})".format(self.expression(names, max(depth, 1)))

    def binding(self, names, depth):
        """A new variable, an expression that uses it, and a value for it."""
        name = self.name("é")
        return name, self.expression([name, *names], depth), self.expression(names, depth - 1)

    def comprehension(self, names, depth):
        name, body, value = self.binding(names, depth)
        form = self.random.choice(["sum([{} for {} in ({}, x)])", "sum({} for {} in [x, {}])"])
        return form.format(body, name, value)

    def closure(self, names, depth):
        name, body, value = self.binding(names, depth)
        return f"{self.random.choice(['', 'executor.function'])}(lambda {name}: {body})({value})"

    def cond(self, names, depth):
        name, body, value = self.binding(names, depth)
        test = self.random.choice(["x.sum() > 0", "x.sum() < 0", f"{names[-1]}[0] > 0.5"])
        other = self.expression([name, *names], depth)
        return f"executor.cond({test}, lambda {name}: {body},\n    lambda {name}: {other}, {value})"

    def loop(self, names, depth):
        name = self.name("state")
        body = self.expression([f"{name}[1]", *names], depth)
        if self.random.random() < self.fault_rate * 4:
            body += f" + table[{name}[0] + 1]"  # fails in the second iteration
        step = f"lambda {name}: ({name}[0] + 1, {body})"
        return f"executor.while_loop(lambda s: s[0] < 2, {step}, (0, {self.expression(names, depth - 1)}))[1]"

    def body(self, *names, indent="    ", leave="return"):
        first = self.expression([*names, "größe"], 2)
        second = self.expression([*names[::-1], "x"], 1)
        ending = self.random.choice(["c = c + d", "c = np.subtract(c, d)", "c = c * 0.5\nc += d"])
        lines = [f"c = {first}", f"d = {second}", *ending.split("\n"), f"{leave} c"]
        return "".join(f"{indent}{line}\n" for line in lines)

    def define(self):
        kind = self.random.choice(["plain", "graph", "graph", "method", "generator", "pair"])
        name = self.name(kind)
        mark = "@executor.function\n"
        if kind == "method":
            mark = self.random.choice(["", f"    {mark}"])
            body = self.body("a", "self.weight", "b", indent=" " * 8)
            text = f"class {name}_class:\n    weight = größe\n{mark}    def {name}(self, a, b):\n{body}"
            text += f"{name}_object = {name}_class()\n"
            calls = [f"{name}_object.{name}({{}}, {{}})"]
        elif kind == "generator":
            text = f"def {name}(a, b):\n    yield b\n{self.body('a', 'b', leave='yield')}"
            calls = [f"sum({name}({{}}, {{}}))"]
        elif kind == "pair":
            body = self.body("a", "b", leave="return {'b': b},")
            text = f"{mark}def {name}(given):\n    a, (b,) = given['a'], given['rest']\n{body}"
            calls = [f"(lambda r: r[0]['b'] + r[1])({name}(dict(a={{}}, rest=[{{}}])))"]
        else:
            text = f"{mark * (kind == 'graph')}def {name}(a, b, unused=None):\n{self.body('a', 'b')}"
            calls = [f"{name}({{}}, {{}})", f"{name}(b={{}}, a={{}}, unused=1)"]
        self.lines.append(text)
        self.calls += calls

    def library(self, names):
        """The functions for those interfaces."""
        self.define()
        for name in names:
            mark = self.random.choice(["", "@executor.function\n"])
            self.lines.append(f"{mark}def {name}(a, b):\n{self.body('a', 'b')}")
        return "\n".join(self.lines)

    def program(self):
        """Binds `result`. Afterwards `planted` counts the faults in the top-level statements."""
        interfaces = list(self.calls)
        for _ in range(self.random.randint(1, 3)):
            self.define()
        self.calls += interfaces
        self.planted = 0
        names = ["x"]
        call = self.random.choice(self.calls)
        for spoil_rate in 0, 0.4, 0.4:
            arguments = [self.expression(names, depth) for depth in self.random.sample([0, 2], 2)]
            if self.random.random() < spoil_rate:
                self.planted += 1
                arguments[0] = self.faults[0].format(arguments[0])
            names.insert(0, self.name("value"))
            self.lines.append(f"{names[0]} = {call.format(*arguments)}")
            call = self.random.choice([call, self.random.choice(self.calls)])
        names += [call.format("x", "x") for call in interfaces]  # a feed may hold only names that are used
        # In reverse, so that the order of the outputs is not the order in which they were built.
        return "\n".join([*self.lines, f"result = [{', '.join(names)}]\n"])
