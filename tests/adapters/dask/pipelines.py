"""Random pipelines of each collection, with one step that fails."""

import random

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd

from tests.adapters.dask.steps import boom, same

ARRAY = (
    "da.ones((6, 6), chunks=3, dtype=int)",
    [
        "x + 1",
        "x * x",
        "x.T",
        "abs(x)",
        "x[::-1]",
        "x[:, [1, 0, 2, 3, 5, 4]]",
        "x.rechunk((2, 6))",
        "x - x.max(axis=0)",
        "x.cumsum(axis=0)",
        "x @ x",
        "da.where(x > 2, x, 0)",
        "da.concatenate([x[:3], x[3:]])",
        "da.stack([x, x]).sum(axis=0)",
        "x.map_blocks(same)",
        "x.map_overlap(same, depth=1, boundary='reflect')",
    ],
    [
        "x.map_blocks(boom, meta=x._meta)",
        "x ** da.full(6, -1, chunks=3)",
        "x.map_overlap(boom, depth=1, boundary='nearest', meta=x._meta)",
        "da.blockwise(boom, 'ij', x, 'ji', meta=x._meta)",
        "x + da.reduction(x, np.sum, boom, dtype=int, meta=np.array(0))",
    ],
    ["x", "x.sum()", "x.mean(axis=0)"],
)
# Every step keeps the columns k, v and text in use, so that the optimiser cannot drop the failing one.
FRAME = (
    "dd.from_pandas(pd.DataFrame({'k': [1, 2] * 4, 'v': range(8), 'text': '?'}), npartitions=2)",
    [
        "x.assign(v=x.v + 1)",
        "x.assign(w=x.v * 2)",
        "x[x.v >= 0]",
        "x[x.k > 0]",
        "x[['k', 'v', 'text']]",
        "x.fillna({'v': 0})",
        "x.dropna(subset=['v'])",
        "x.astype({'k': 'int32'})",
        "x.reset_index(drop=True)",
        "x.repartition(npartitions=1)",
        "x.map_partitions(same)",
        "x.shuffle('k', ignore_index=True).reset_index(drop=True)",
        "x.sort_values('v').reset_index(drop=True)",
        "x.merge(pd.DataFrame({'k': [1, 2]}), on='k')",
        "dd.concat([x, x]).reset_index(drop=True)",
        "x.assign(v=x.v.cumsum())",
    ],
    [
        "x.map_partitions(boom, meta=x._meta)",
        "x.assign(v=x.v + x.text.astype('int64'))",
        "x.assign(v=x.v.map(boom, meta=('v', int)))",
        "x[x.v.apply(boom, meta=('v', bool))]",
        "x.assign(v=x.v + dd.to_numeric(x.text))",
    ],
    ["x", "x.v.sum()", "x.groupby('k').v.mean()"],
)
DELAYED = (
    "dask.delayed(same)(3)",
    [
        "x + 1",
        "x * x",
        "x.real",
        "x.bit_length()",
        "dask.delayed(same)(x)",
        "dask.delayed(same, pure=True)(x)",
        "dask.delayed(sum)([x, x, 1])",
        "dask.delayed({'a': x})['a']",
    ],
    ["dask.delayed(boom)(x)", "x / 0", "x.missing", "x.missing()", "x[0]"],
    ["x", "[x, x + 1]"],
)
BAG = (
    "db.range(8, npartitions=2)",
    [
        "x.map(lambda n: n + 1)",
        "x.map(abs)",
        "x.filter(lambda n: n >= 0)",
        "x.map(lambda n: [n, n]).flatten()",
        "x.map(lambda n: (n,)).pluck(0)",
        "x.map_partitions(list)",
        "x.repartition(npartitions=1)",
        "x.distinct()",
        "db.concat([x, x])",
    ],
    ["x.map(boom)", "x.filter(boom)", "x.map_partitions(boom)", "x.pluck('a')", "x.map(len)"],
    ["x", "x.sum()", "x.frequencies()"],
)
COLLECTIONS = {"array": ARRAY, "frame": FRAME, "delayed": DELAYED, "bag": BAG}


def pipeline(collection, seed):
    """The source of a program, with one step on each line, and the number of the line that fails."""
    choose = random.Random(seed)
    start, good, bad, ends = COLLECTIONS[collection]
    steps = choose.choices(good, k=choose.randint(1, 6))
    place = choose.randint(0, len(steps))
    steps.insert(place, choose.choice(bad))
    lines = [f"x = {step}" for step in (start, *steps, choose.choice(ends))]
    return "\n".join([*lines, "dask.compute(x)"]), place + 2


def execute(source, filename):
    names = {"dask": dask, "da": da, "db": db, "dd": dd, "np": np, "pd": pd, "same": same, "boom": boom}
    exec(compile(source, filename, "exec"), names | {"__name__": "pipeline"})
