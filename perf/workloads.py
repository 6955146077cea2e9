"""Programs for each engine, traced and untraced. Each builds its ops inside the timed work."""

from __future__ import annotations

import asyncio
import hashlib
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import executor

from .budget import overhead

type Work = Callable[[], object]


def _training() -> Work:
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


def _dask_array() -> Work:
    import dask.array as da

    def work() -> object:
        x = da.random.default_rng(0).random((2000, 2000), chunks=500)
        return ((x - x.mean(axis=0)) / x.std(axis=0) + x.T).max(axis=1).compute()

    return work


def _table(rows: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    return {
        "shop": random.integers(0, 100, rows),
        "qty": random.integers(1, 9, rows),
        "price": random.random(rows),
    }


def _dask_frame() -> Work:
    import dask.dataframe as dd
    import pandas as pd

    sales, shops = (
        pd.DataFrame(_table(1_000_000)),
        pd.DataFrame({"shop": range(100), "tier": np.arange(100) % 7}),
    )

    def work() -> object:
        frame = dd.from_pandas(sales, npartitions=8)
        frame = frame[frame.qty > 2]
        frame = frame.assign(total=frame.qty * frame.price).merge(shops, on="shop")
        return frame.groupby("tier").total.mean().compute()

    return work


def _delayed_graph() -> Work:
    import dask

    def work() -> object:
        return [dask.delayed(max)(dask.delayed(abs)(number), 1) for number in range(500)]

    return work


def _polars_query() -> Work:
    import polars as pl

    sales, shops = (
        pl.DataFrame(_table(2_000_000)),
        pl.DataFrame({"shop": range(100), "tier": np.arange(100) % 7}),
    )

    def work() -> object:
        query = sales.lazy().filter(pl.col("qty") > 2).with_columns(total=pl.col("qty") * pl.col("price"))
        return (
            query.join(shops.lazy(), on="shop")
            .group_by("tier")
            .agg(pl.col("total").mean())
            .sort("tier")
            .collect()
        )

    return work


def _eager_polars() -> Work:
    import polars as pl

    frame = pl.DataFrame(_table(100))

    def work() -> None:
        for _ in range(100):
            frame.filter(pl.col("qty") > 2).with_columns(total=pl.col("qty") * pl.col("price")).select(
                "total"
            )

    return work


def _thread_pool() -> Work:
    files = [bytes([number]) * (256 << 10) for number in range(200)]

    def work() -> object:
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(hashlib.sha256, files))

    return work


def _service() -> Work:
    """JSON requests over loopback. The server answers each with a task of its own."""

    async def answer(line: bytes) -> bytes:
        return json.dumps({"sorted": sorted(json.loads(line)["values"])}).encode() + b"\n"

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while line := await reader.readline():
            writer.write(await asyncio.create_task(answer(line)))
        writer.close()

    async def client(port: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in range(50):
            writer.write(json.dumps({"values": list(range(100, 0, -1))}).encode() + b"\n")
            json.loads(await reader.readline())
        writer.close()

    async def main() -> None:
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            await asyncio.gather(*(client(server.sockets[0].getsockname()[1]) for _ in range(10)))

    return lambda: asyncio.run(main())


def _empty_tasks() -> Work:
    async def nothing() -> None:
        pass

    async def main() -> None:
        for _ in range(50):
            await asyncio.gather(*[asyncio.create_task(nothing()) for _ in range(100)])

    return lambda: asyncio.run(main())


BUDGETS = [
    overhead("an executor training loop", 1.03, _training),
    overhead("a Dask array job", 1.03, _dask_array, "dask"),
    overhead("a Dask DataFrame job", 1.03, _dask_frame, "dask", "pandas"),
    overhead("a Polars query", 1.03, _polars_query, "polars"),
    overhead("a thread pool", 1.03, _thread_pool),
    overhead("an asyncio service", 1.03, _service),
    overhead("building a dask.delayed graph", 1.05, _delayed_graph, "dask"),
    overhead("eager Polars on small frames", 1.15, _eager_polars, "polars"),
    overhead("empty asyncio tasks", 1.20, _empty_tasks),
]
