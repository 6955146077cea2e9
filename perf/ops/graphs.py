"""Lazy queries, backward passes and task graphs."""

from __future__ import annotations

from typing import Any

from ..common import Work
from .workload import WIDE_MARGIN, budget


def _queries(frame: Any, count: int) -> Work:
    from polars import col

    def work() -> None:
        for _ in range(count):
            frame.filter(col("qty") > 2).with_columns(total=col("qty") * col("price")).select("total")

    return work


@budget(1.12, "Three eager Polars calls on 100 rows", 50, "polars", margin=WIDE_MARGIN)
def polars() -> Work:
    from polars import DataFrame

    rows = range(100)
    return _queries(DataFrame({"qty": [row % 9 for row in rows], "price": [row / 4 for row in rows]}), 50)


@budget(1.60, "The same as a lazy query that is only built", 200, "polars")
def polars_build() -> Work:
    from polars import LazyFrame

    return _queries(LazyFrame({"qty": [1], "price": [1.0]}), 200)


def training(model: Any, inputs: Any, steps: int) -> Work:
    """With SGD written out: torch.optim imports Dynamo, which takes minutes under valgrind."""
    import torch

    torch.set_num_threads(1)
    targets = torch.randn_like(inputs)

    def work() -> None:
        for _ in range(steps):
            torch.nn.functional.mse_loss(model(inputs), targets).backward()
            with torch.no_grad():
                for weights in model.parameters():
                    weights.add_(weights.grad, alpha=-0.001)
                    weights.grad = None

    return work


def mlp_training(width: int, batch: int, steps: int) -> Work:
    import torch

    torch.manual_seed(0)
    layers: list[Any] = [torch.nn.Linear(width, width)]
    for _ in range(5):
        layers += [torch.nn.ReLU(), torch.nn.Linear(width, width)]
    return training(torch.nn.Sequential(*layers), torch.randn(batch, width), steps)


@budget(1.20, "A training step of six layers of width 16", 20, "torch")
def torch() -> Work:
    return mlp_training(width=16, batch=4, steps=20)


@budget(1.06, "A `dask.delayed` call, built and computed", 200, "dask")
def dask_delayed() -> Work:
    import dask

    return lambda: dask.compute([dask.delayed(abs)(number) for number in range(200)], scheduler="sync")


@budget(1.12, "An executor op that is only built", 2000)
def executor_op() -> Work:
    import executor

    def work() -> None:
        x = executor.placeholder("x")
        for _ in range(2000):
            x = -x

    return work
