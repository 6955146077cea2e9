"""A training step of a six-layer MLP: traced, untraced, and under anomaly mode."""

from __future__ import annotations

from functools import partial

from .budget import Budget, Side, timed, traced


def _sides(width: int, batch: int, steps: int) -> dict[str, Side]:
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


def _budget(width: int, batch: int, steps: int, at_most: float) -> Budget:
    name = f"PyTorch step, width {width}, batch {batch}"
    sides = partial(_sides, width, batch, steps)
    return Budget(name, sides, ("untraced",), at_most=at_most, rounds=31, needs=("torch",))


BUDGETS = [
    _budget(width=256, batch=128, steps=10, at_most=1.06),
    _budget(width=16, batch=4, steps=100, at_most=1.25),
]
