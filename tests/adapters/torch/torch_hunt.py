"""Plants one NaN or one in-place write in a random model, and judges the note.

    python -m tests.adapters.torch.torch_hunt FIRST_SEED COUNT

Each model is written to a file, so that every op has a line. Harmless NaNs, masks and writes stand around
the planted one. An untraced run says whether the plant took.
"""

import random
import re
import runpy
import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch

import tracer

HEALTHY = [
    ["h = self.linear(h)"],
    ["h = self.norm(h)"],
    ["h = h.tanh() * 1.5"],
    ["h = F.gelu(h) + h"],
    ["h = h + 0.5", "h += x"],
    ["h = h * 2", "h = F.relu(h, inplace=True) + x"],
    ["h = h.transpose(0, 1).contiguous().transpose(0, 1)"],
    ["h = torch.cat(h.chunk(2, -1)[::-1], -1)"],
    ["s = (h @ h.mT).masked_fill(FUTURE, -INF)", "h = s.softmax(-1) @ h + x"],
    ["s = h @ h.mT + torch.full((4, 4), -INF).triu(1)", "h = s.log_softmax(-1).exp() @ h + x"],
    ["g = h.detach().log()", "h = h + torch.where(h > 0, g, 0).tanh()"],
    ["g = h.detach().sqrt()", "h = h + g.nan_to_num()"],
    ["h = h + h.relu().sqrt()"],
    ["total = 0", "total += h", "h = total"],
    ["h = F.scaled_dot_product_attention(h, h, h, is_causal=True) + x"],
]
# A line that ends in FAULT is the origin, and one that ends in ALSO is to be shown beside it.
NANS = [
    ["h = (h - h.max() - 1).log()  # FAULT"],
    ["z = h - h.mean()", "h = z.sqrt()  # FAULT"],
    ["z = h * 0", "h = h + z / z  # FAULT"],
    ["z = h.abs() + 2", "h = z.acos()  # FAULT"],
    ["z = -h.abs() - 1", "z.log_()  # FAULT", "h = z + h"],
    ["z = h.clone()", "z[0, 1] = (-z[0, 1].abs() - 1).sqrt()  # FAULT", "h = z"],
    ["z = (h.abs() + 200).exp()  # ALSO", "h = h + z * 0  # FAULT"],
    [
        "s = (h @ h.mT).masked_fill(FUTURE.T | FUTURE[:, 1:2], -INF)  # ALSO",
        "p = s.softmax(-1)  # FAULT",
        "h = p @ h",
    ],
    ["z = h - h.detach()", "z = z.square().sum()", "n = z.sqrt()  # FAULT", "h = h + n"],
    ["z = h - h.mean()", "r = z.sqrt()  # FAULT", "h = torch.where(z > 0, r, z)"],
    ["h = h * 1  # FAULT", "if h.requires_grad:", "    h.register_hook(lambda g: (g * 0) / (g * 0))  # ALSO"],
    [
        "g = torch.where(FIRST, -1.0, 1.0).log()",
        "z = g * h",
        "z = (-z.abs() - 1).sqrt()  # FAULT",
        "h = torch.where(FIRST, h, z)",
    ],
    [
        "g = torch.where(FIRST, -1.0, -INF)",
        "g = g + g.clamp(min=-1).where(FIRST, 1).log()",
        "p = (g + h).softmax(-1)  # FAULT",
        "h = torch.where(FIRST, h, p)",
    ],
]
SAVERS = [
    ["t = h.sigmoid()  # FAULT", "h = t * 2"],
    ["t = h.exp()  # FAULT", "h = t + 1"],
    ["t = h.softmax(-1)  # FAULT", "h = t + x"],
    ["t = h * 2", "h = t.sin()  # FAULT"],
    ["t = h + 1", "h = self.linear(t)  # FAULT"],
    ["t = h + 1", "h = self.norm(t)  # FAULT"],
    ["t = torch.ones_like(h)", "h = h * t  # FAULT"],
]
WRITES = [
    ["t += x  # ALSO"],
    ["t *= 2  # ALSO"],
    ["t.relu_()  # ALSO"],
    ["torch.relu_(t)  # ALSO"],
    ["t.add_(1).mul(2)  # ALSO"],
    ["t[0] = 0  # ALSO"],
    ["t[:, 1:] += 1  # ALSO"],
    ["t[t > 0] = 1  # ALSO"],
    ["v = t.view(-1)", "v.mul_(2)  # ALSO"],
    ["F.dropout(t, 0.5, inplace=True)  # ALSO"],
    ["self.in_place(t)  # ALSO"],
    ["t.detach().add_(1)  # ALSO"],
    ["with torch.no_grad():", "    t.clamp_(max=0.1)  # ALSO"],
]
READS = [
    [],
    ["u = t + 1"],
    ["u = 0", "u += t"],
    ["u = [0]", "u[0] += t"],
    ["u = t * 1", "u[0] = t[1]", "u += t"],
    ["u = x * 1", "u[:] = t"],
]

HEAD = """\
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
INF = float("inf")
FUTURE = torch.ones(4, 4, dtype=torch.bool).triu(1)
FIRST = torch.arange(4).view(4, 1) == 0
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.in_place = nn.Linear(6, 6), nn.LayerNorm(6), nn.ReLU(inplace=True)
"""
TAIL = """\
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.blocks = nn.Linear(6, 6), nn.ModuleList([{blocks}])
    def forward(self, x):
        h = self.first(x)
        for block in self.blocks:
            h = {call}
        return (h - x).square().mean()
def train():
    torch.manual_seed({seed})
    model, x = Model(), torch.randn(2, 4, 6)
    weights = dict(model.named_parameters())
    {train}
    return [loss, *(each for each in gradients if each is not None)]
"""
CALLS = ["block(h, x)", *(f"checkpoint(block, h, x, use_reentrant={each})" for each in (False, True))]
BACKWARD = "loss = model(x); loss.backward(); gradients = [each.grad for each in weights.values()]"
GRAD = "loss = model(x); gradients = torch.autograd.grad(loss, [*weights.values()], allow_unused=True)"
FUNC = (
    "run = lambda given: torch.func.functional_call(model, given, x); "
    "gradients, loss = torch.func.grad_and_value(run)(weights); "
    "gradients = gradients.values()"
)


def program(seed, plant):
    chance = random.Random(seed)
    planted = []
    if plant == "nan":
        planted = chance.choice(NANS)
    if plant == "write":
        planted = [line for table in (SAVERS, READS, WRITES, READS) for line in chance.choice(table)]
    count = chance.randint(1, 4)
    culprit, source = chance.randrange(count), HEAD
    for index in range(count):
        parts = chance.choices(HEALTHY, k=chance.randint(1, 4))
        if index == culprit:
            parts.insert(chance.randint(0, len(parts)), planted)
        body = "".join(f"        {line}\n" for part in parts for line in part)
        source += f"class Block{index}(Block):\n    def forward(self, h, x):\n{body}        return h.tanh()\n"
    call, train = chance.choice([(call, BACKWARD) for call in CALLS] + [(CALLS[0], GRAD), (CALLS[0], FUNC)])
    blocks = ", ".join(f"Block{index}()" for index in range(count))
    return source + TAIL.format(blocks=blocks, call=call, seed=seed, train=train), f"blocks.{culprit}"


def outcome_of(train):
    try:
        return train()
    except (RuntimeError, FloatingPointError) as error:
        return error


def judge(seed, folder):
    plant = ("nan", "write", "nan", "write", "nothing")[seed % 5]
    source, module = program(seed, plant)
    path = Path(folder, f"model_{seed}.py")
    path.write_text(source)
    train = runpy.run_path(str(path))["train"]
    plain = outcome_of(train)
    with tracer.trace(check_nan_inf=plant != "write" or seed % 4 == 0):
        traced = outcome_of(train)
    if isinstance(plain, list) and all(each.isfinite().all() for each in plain):
        is_equal = isinstance(traced, list) and all(map(torch.equal, plain, traced))
        return "healthy" if is_equal else "WRONG: a healthy run changed"
    if plant == "nothing" or isinstance(plain, list) != (plant == "nan"):
        return "unusable"
    if plant == "write" and "modified by an inplace" not in str(plain):
        return "unusable"
    report = tracer.explain(traced) if isinstance(traced, Exception) else None
    if report is None or not report.origins:
        return "WRONG: no note"
    return f"{plant}: {verdict_on(report, source.splitlines(), module)}"


def verdict_on(report, lines, module):
    def mark_at(frames):
        return lines[frames[-1]["lineno"] - 1].rpartition("# ")[2]

    data = report.to_dict()
    marks = [mark_at(frames) for frames in data["origins"]]
    if "FAULT" not in marks:
        return "WRONG line"
    if not report.certain:
        return "candidates"
    if not re.match(rf"{module}\b", report.details.get("module", "")):
        return "WRONG module"
    related = {heading: mark_at(frames) for heading, frames in data.get("related", {}).items()}
    sure = [mark for heading, mark in related.items() if " may " not in heading and "became" not in heading]
    if any(mark not in ("ALSO", "FAULT") for mark in sure):
        return "WRONG related line"
    if any(line.endswith("# ALSO") for line in lines) and "ALSO" not in related.values():
        return "exact, without the related line"
    return "exact"


def hunt(seeds):
    with tempfile.TemporaryDirectory() as folder:
        return {seed: judge(seed, folder) for seed in seeds}


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    verdicts = hunt(range(first, first + count))
    wrong = {seed: verdict for seed, verdict in verdicts.items() if "WRONG" in verdict}
    print(dict(Counter(verdicts.values())), wrong, sep="\n")
    sys.exit(bool(wrong))
