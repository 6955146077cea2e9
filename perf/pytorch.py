"""Training steps of an MLP and of a transformer: traced, untraced, and under anomaly mode."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from .budget import Budget, Side, timed, traced


def _training(model: Any, inputs: Any, steps: int) -> Side:
    import torch

    torch.set_num_threads(1)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.001)
    targets = torch.randn_like(inputs)

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimiser.step()

    return timed(lambda: [step() for _ in range(steps)], steps)


def _mlp(width: int, batch: int, steps: int) -> Side:
    import torch

    layers = [layer for _ in range(6) for layer in (torch.nn.Linear(width, width), torch.nn.ReLU())]
    return _training(torch.nn.Sequential(*layers[:-1]), torch.randn(batch, width), steps)


def _transformer(width: int, steps: int) -> Side:
    """Four layers of four heads, on four sequences of 32 tokens."""
    import torch

    layers = [
        torch.nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, batch_first=True) for _ in range(4)
    ]
    return _training(torch.nn.Sequential(*layers), torch.randn(4, 32, width), steps)


def _in_anomaly_mode(training: Side) -> float:
    import torch

    with torch.autograd.set_detect_anomaly(True):
        return training()


def _tracing(name: str, prepare: Callable[[], Side], at_most: float) -> Budget:
    def sides() -> dict[str, Side]:
        training = prepare()
        return {
            "traced": traced(training),
            "untraced": training,
            "anomaly mode": partial(_in_anomaly_mode, training),
        }

    return Budget(f"PyTorch {name}", sides, ("untraced",), at_most=at_most, rounds=31, needs=("torch",))


def _checking(name: str, prepare: Callable[[], Side]) -> Budget:
    def sides() -> dict[str, Side]:
        training = prepare()
        checked = traced(training, check_nan_inf=True)
        return {
            "check on": checked,
            "anomaly mode": partial(_in_anomaly_mode, training),
            "untraced": training,
        }

    name = f"PyTorch check on, against anomaly mode, {name}"
    return Budget(name, sides, ("anomaly mode",), at_most=1.0, rounds=31, needs=("torch",))


BUDGETS = [
    _tracing("step, width 256, batch 128", partial(_mlp, 256, 128, steps=10), at_most=1.06),
    _tracing("step, width 16, batch 4", partial(_mlp, 16, 4, steps=100), at_most=1.25),
    _tracing("transformer, width 256", partial(_transformer, 256, steps=2), at_most=1.05),
    _tracing("transformer, width 64", partial(_transformer, 64, steps=10), at_most=1.15),
    _checking("width 256", partial(_transformer, 256, steps=2)),
    _checking("width 64", partial(_transformer, 64, steps=10)),
]
