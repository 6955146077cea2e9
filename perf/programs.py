"""Programs as users write them. Each function sets up and returns the work, which builds its own ops."""

from __future__ import annotations

import asyncio
import hashlib
import io
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import executor

from .common import Work
from .ops.database import Sales
from .ops.graphs import mlp_training, training
from .ops.web import ORDER_REQUEST, serve
from .ops.workload import in_a_loop


def _sales(rows: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    return {
        "shop": random.integers(0, 100, rows),
        "qty": random.integers(1, 9, rows),
        "price": random.random(rows),
    }


def _shops() -> dict[str, Any]:
    return {"shop": np.arange(100), "tier": np.arange(100) % 7}


def dask_array() -> Work:
    import dask.array as da

    def work() -> object:
        x = da.random.default_rng(0).random((2000, 2000), chunks=500)
        return ((x - x.mean(axis=0)) / x.std(axis=0) + x.T).max(axis=1).compute()

    return work


def dask_frame() -> Work:
    import dask.dataframe as dd
    import pandas as pd

    sales, shops = pd.DataFrame(_sales(1_000_000)), pd.DataFrame(_shops())

    def work() -> object:
        frame = dd.from_pandas(sales, npartitions=8)
        frame = frame[frame.qty > 2]
        frame = frame.assign(total=frame.qty * frame.price).merge(shops, on="shop")
        return frame.groupby("tier").total.mean().compute()

    return work


def polars_query() -> Work:
    import polars as pl

    sales, shops = pl.DataFrame(_sales(2_000_000)), pl.DataFrame(_shops())

    def work() -> object:
        query = sales.lazy().filter(pl.col("qty") > 2).with_columns(total=pl.col("qty") * pl.col("price"))
        query = query.join(shops.lazy(), on="shop").group_by("tier").agg(pl.col("total").mean())
        return query.sort("tier").collect()

    return work


def service(debug: bool = False) -> Work:
    """Each request looks up two things at once."""
    from fastapi import FastAPI

    app = FastAPI()

    async def look_up(key: int) -> int:
        await asyncio.sleep(0)
        return key

    @app.get("/orders/{number}")
    async def order(number: int, currency: str) -> dict[str, int | str]:
        price, stock = await asyncio.gather(look_up(number), look_up(number + 1))
        return {"price": price, "stock": stock, "currency": currency}

    return serve(app, ORDER_REQUEST, requests=20, connections=10, debug=debug)


def task_tree() -> Work:
    """Like pyperformance's async_tree, with six branches at each node, but five levels in place of six."""

    async def node(levels: int) -> None:
        if levels:
            await asyncio.gather(*[node(levels - 1) for _ in range(6)])

    return in_a_loop(lambda: node(5))


def orm_session() -> Work:
    sales = Sales(1000)

    def work() -> None:
        sales.insert()
        sales.update()

    return work


def thread_pool() -> Work:
    files = [bytes([number]) * (256 << 10) for number in range(200)]

    def work() -> object:
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(hashlib.sha256, files))

    return work


def figure() -> Work:
    from matplotlib.figure import Figure

    x = np.linspace(0, 10, 500)

    def work() -> None:
        figure = Figure()
        axes = figure.subplots()
        for phase in range(5):
            axes.plot(x, np.sin(x + phase), label=f"phase {phase}")
        axes.set(title="Waves", xlabel="time", ylabel="height")
        axes.legend()
        figure.savefig(io.BytesIO(), format="png")

    return work


def mlp() -> Work:
    return mlp_training(width=256, batch=128, steps=5)


def transformer() -> Work:
    """Four layers of four heads, on four sequences of 32 tokens."""
    import torch

    layers = [torch.nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, batch_first=True) for _ in range(4)]
    return training(torch.nn.Sequential(*layers), torch.randn(4, 32, 256), steps=1)


def executor_training() -> Work:
    random = np.random.default_rng(0)
    batches = [{"x": random.random((64, 32)), "y": random.random((64, 1))} for _ in range(200)]

    def work() -> None:
        x, y, w1, w2 = map(executor.placeholder, ("x", "y", "w1", "w2"))
        hidden = np.tanh(x @ w1)
        error = (hidden @ w2 - y) / x.shape[0]
        step = {"w1": w1 - 0.1 * x.T @ (error @ w2.T * (1 - hidden**2)), "w2": w2 - 0.1 * hidden.T @ error}
        weights = {"w1": np.full((32, 64), 0.01), "w2": np.full((64, 1), 0.01)}
        for batch in batches:
            weights = executor.run(step, batch | weights)

    return work
