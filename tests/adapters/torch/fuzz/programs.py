"""Random models with one NaN or one in-place write, among harmless NaNs, masks and writes."""

import random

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
# The line that ends in LAYER is to be shown only if that layer made the write.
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
        self.linear, self.norm = nn.Linear(6, 6), nn.LayerNorm(6)
        self.in_place = nn.ReLU(inplace=True)  # LAYER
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
    faulty_block, source = chance.randrange(count), HEAD
    for index in range(count):
        parts = chance.choices(HEALTHY, k=chance.randint(1, 4))
        if index == faulty_block:
            parts.insert(chance.randint(0, len(parts)), planted)
        body = "".join(f"        {line}\n" for part in parts for line in part)
        source += f"class Block{index}(Block):\n    def forward(self, h, x):\n{body}        return h.tanh()\n"
    call, train = chance.choice([(call, BACKWARD) for call in CALLS] + [(CALLS[0], GRAD), (CALLS[0], FUNC)])
    blocks = ", ".join(f"Block{index}()" for index in range(count))
    return source + TAIL.format(blocks=blocks, call=call, seed=seed, train=train), f"blocks.{faulty_block}"
