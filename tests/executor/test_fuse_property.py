"""Random programs with writes, aliases, identity tests and branches do the same fused and plain.

FUSE_PROGRAMS sets how many are drawn.
"""

import os
import random
import traceback
import warnings

import numpy as np
import pytest
import scipy.special

import executor
from executor.fusing import expression as fused_expression
from executor.fusing import operands
from executor.runtime import blocks, sweep

SIDE = 24
NAMES = "abcd"
UNARY = ["-{}", "abs({})", "np.sqrt({})", "np.exp({})", "np.log({})", "np.tanh({})", "erf({})", "{} ** 2"]
UNARY += ["{} ** 0.5", "{} ** 3", "np.floor({})", "helper({})", "{}.astype('f4')", "np.where(c > 1, {}, 0)"]
BINARY = [f"{{}} {symbol} {{}}" for symbol in ["+", "-", "*", "/", "+", "-", "*", "//", "%", "**", "<"]]
BINARY += ["np.maximum({}, {})", "np.hypot({}, {})"]
LEAVES = ["{}"] * 12 + [
    "{}.T",
    "{}[0]",
    "{}[:, :1]",
    "{}[::-1]",
    "{}.max()",
    "{}[1, 2]",
    "alias",
    "{}.T.copy('K')",
    "wide[:, ::2]",
]
NUMBERS = ["2", "0.5", "-1", "0", "np.float32(3)", "True", "box['k']"]
STATEMENTS = ["{v} = {e}"] * 10 + [
    "{v} += {e}",
    "{v}[1:-1] = ({e})[2:]",
    "{v}[{w} > 1] = 0.25",
    "{v} = {w}",
    "{v} = {w}[::-1]",
    "{v}, {w} = {e}, {v} * 2",
    "alias[3] = 1.5",
    "np.multiply({e}, 0.5, out={v})",
    "kept.append({e})",
    "{v} = {e} + {w}[:, :3]",
    "{v} = {e} + {w}[99]",
    "{v} = +{w}",
    "{v} = {w} = {e}",
    "{v} = np.asarray({w})",
    "{v}[1:] -= {v}[:-1] * 0.5 + {w}[1:]",
    "{v}[...] = {e}",
    "{v}[1:, 1:] += {v}[:-1, 1:] * 0.5 - {w}[1:, :-1]",
    "{v}[:, :] /= {e}",
    "wide[:, ::2] *= {e}",
    "box['k'] = {e}",
    "kept.append(np.array([{v} is {w}, {v} is alias, np.asarray({v}) is {v}, type({v}) is np.ndarray]))",
    "kept.append(np.array([np.shares_memory({v}, {w}), ({e}) is {v}, {v}.base is {w}]))",
    "kept.append(np.array(len(locals())))",
    "if {v} is {w}: {v} = {v}.copy()",
    "if {w}.size > 99: del {v}",
]
BLOCKS = [
    "if ({e}).sum() > 300:\n{body}\nelse:\n{other}",
    "for _ in range(2):\n{body}",
    "with np.errstate(all='ignore'):\n{body}",
    "try:\n{body}\nexcept Exception:\n{other}",
]


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(LEAVES).format(rng.choice(NAMES))
    if rng.random() < 0.3:
        return rng.choice(UNARY).format(f"({expression(rng, depth - 1)})")
    operands = [f"({expression(rng, depth - 1)})" for _ in range(2)]
    if rng.random() < 0.3:
        operands[rng.randrange(2)] = rng.choice(NUMBERS)
    return rng.choice(BINARY).format(*operands)


def statements(rng, count, depth):
    lines = []
    for _ in range(count):
        fields = {"v": rng.choice(NAMES), "w": rng.choice(NAMES), "e": expression(rng, rng.randint(1, 3))}
        if depth and rng.random() < 0.2:
            body, other = (statements(rng, rng.randint(1, 3), depth - 1) for _ in range(2))
            lines += rng.choice(BLOCKS).format(body=body, other=other, **fields).splitlines()
        else:
            lines.append(rng.choice(STATEMENTS).format(**fields))
    return "\n".join(f"    {line}" for line in lines)


def program(rng):
    result = rng.choice(["a, b, c, d", expression(rng, 2), "a * b + c * d"])
    return (
        "import numpy as np\n"  # an imported name compiles to other bytecode
        "def helper(x):\n    y = x * 1.5\n    alias[0] = 0.75\n    return y + x\n"
        f"def main(a, b, c, d, wide, kept):\n{statements(rng, rng.randint(1, 7), 2)}\n    return {result}\n"
    )


def facts(value):
    if isinstance(value, list | tuple):
        return [facts(item) for item in value]
    canonical = np.where(np.isnan(value), np.zeros_like(value) + (value.dtype.kind == "f" and np.nan), value)
    memory = value.strides, value.flags.owndata, value.flags.writeable
    return type(value), value.dtype, value.shape, memory, canonical.tobytes()


def outcome(path, mode, decorate):
    rng = np.random.default_rng(0)
    a, b, c = (rng.random((SIDE, SIDE)) * 2 for _ in range(3))
    args = [a, b, c.astype("f4"), rng.integers(0, 3, (SIDE, SIDE)), rng.random((SIDE, SIDE * 2)), []]
    namespace = {"erf": scipy.special.erf, "alias": a, "box": {"k": 1.25}}
    exec(compile(path.read_text(), path, "exec"), namespace)
    with warnings.catch_warnings(record=True) as seen, np.errstate(divide=mode, over=mode, invalid=mode):
        warnings.simplefilter("always")
        try:
            result = facts(decorate(namespace["main"])(*args))
        except Exception as error:
            result = traceback.format_exception(error)
    return result, facts(args), [(str(each.message), each.filename, each.lineno) for each in seen]


@pytest.fixture
def fused_ops(monkeypatch):
    """Shrinks every size, so that small arrays are cut into blocks and shared among threads."""
    for module, name, size in [
        (operands, "LARGE", 100),
        (fused_expression, "LEAST_WORK", 100),
        (fused_expression, "SMALLEST", 100),
        (blocks, "SMALLEST", 100),
        (sweep, "_BLOCK_BYTES", 1024),
        (sweep, "_SHARED_BLOCK_BYTES", 1024),
        (sweep, "_BYTES_FOR_A_THREAD", 8000),
    ]:
        monkeypatch.setattr(module, name, size)
    counts = []

    def counting(steps, *args):
        has_run = blocks.run_in_blocks(steps, *args)
        counts.append(len(steps) * has_run)
        return has_run

    monkeypatch.setattr(fused_expression, "run_in_blocks", counting)
    return counts


def test_random_programs(fused_ops, tmp_path):
    count = int(os.environ.get("FUSE_PROGRAMS", 200))
    for seed in range(count):
        rng = random.Random(seed)
        source, mode = program(rng), rng.choice(["ignore", "ignore", "warn", "raise"])
        path = tmp_path / f"program{seed}.py"
        path.write_text(source)
        assert outcome(path, mode, executor.fuse) == outcome(path, mode, lambda f: f), (seed, mode, source)
    assert sum(fused_ops) > count
