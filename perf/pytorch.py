"""A training step of a six-layer MLP: traced, untraced, and under anomaly mode."""

from __future__ import annotations

from functools import partial
from importlib.util import find_spec

from .budget import Budget, Side, timed, traced


def _sides(width: int, batch: int, steps: int) -> dict[str, Side]:
    if not find_spec("torch"):
        return {}
    import torch

    torch.set_num_threads(1)
    layers = [layer for _ in range(6) for layer in (torch.nn.Linear(width, width), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers[:-1])
    optimiser = torch.optim.SGD(model.parameters(), lr=0.001)
    inputs, targets = torch.randn(batch, width), torch.randn(batch, width)

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimiser.step()

    training = timed(lambda: [step() for _ in range(steps)], steps)

    def anomaly_mode() -> float:
        with torch.autograd.set_detect_anomaly(True):
            return training()

    return {"traced": traced(training), "untraced": training, "anomaly mode": anomaly_mode}


BUDGETS = [
    Budget(
        "PyTorch step, width 256, batch 128", partial(_sides, 256, 128, 10), ("untraced",), 1.06, rounds=31
    ),
    Budget("PyTorch step, width 16, batch 4", partial(_sides, 16, 4, 100), ("untraced",), 1.25, rounds=31),
]
