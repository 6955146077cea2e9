"""Each kind of collection that a program's `x` can be: how it starts, goes wrong, changes kind and ends.

Every text here is one expression. All sources of a kind give the same shape, and `serial` keeps the
ops of one program apart from those of the others.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    source: str
    poison: str  # the same collection, with values that nothing can compute with
    faults: list[str]  # each fails as it runs, and gives a collection like x
    unpicklable: str
    fold: list[str]  # each makes x depend on y, a result of any shape
    becomes: dict[str, list[str]]
    ends: list[str]


_ENDS = [
    "x.compute()",
    "dask.compute(x, side)",
    "dask.compute(x, side, optimize_graph=False)",
    "x.persist().compute()",
    "dask.optimize(x)[0].compute()",
    "dask.delayed(same)(x).compute()",
    "dask.delayed(len)([x, 1]).compute()",
]

KINDS = {
    "array": Kind(
        "da.from_array(grid(serial), chunks=2)",
        "x.map_blocks(poisoned_block, meta=x._meta)",
        [
            "x.map_blocks(boom, meta=x._meta)",
            "x.map_blocks(boom_in_a_pool, meta=x._meta)",
            "x + x.astype(int) ** da.full(4, -1, chunks=2)",
            "x.map_overlap(boom, depth=1, boundary='nearest', meta=x._meta)",
            "da.blockwise(boom, 'ij', x, 'ji', meta=x._meta)",
            "x + da.reduction(x, np.sum, boom, dtype=float, meta=np.array(0.0))",
            "x + da.linalg.cholesky(-da.eye(4, chunks=2) * (serial + 1))",
            "x[da.from_array(np.array([0, 1, 2, 9]), chunks=2)]",
            "x + da.from_delayed(dask.delayed(boom)(), (4, 4), float)",
        ],
        "x.map_blocks(locked(), meta=x._meta)",
        ["x + y.size * (y == y).sum()", "da.where((y != y).any(), x, x + 1)"],
        {
            "frame": ["as_frame(dd.from_dask_array(x.ravel(), columns='v').to_frame())"],
            "data_array": ["xr.DataArray(x, coords=COORDS, dims=('t', 'p'), name='v')"],
            "delayed": ["dask.delayed(np.sum)(x)", "dask.delayed(np.sum)(list(x.to_delayed().ravel())[-1])"],
            "array": [
                "da.Array(dict(x.dask), x.name, x.chunks, meta=x._meta)",
                "dask.optimize(x)[0]",
                "wait_on(x)",
            ],
        },
        [*_ENDS, "np.asarray(x)", "x.sum().compute()", "da.store(x, np.empty((4, 4), object), lock=False)"],
    ),
    "frame": Kind(
        "dd.from_pandas(table(serial), npartitions=2)",
        "x.map_partitions(poisoned_part, meta=x._meta, enforce_metadata=False)",
        [
            "x.map_partitions(boom, meta=x._meta)",
            "x.map_partitions(boom_in_a_pool, meta=x._meta)",
            "x.assign(v=(x.v.astype(str) + '?').astype(float))",
            "x.assign(v=x.v.map(boom, meta=('v', float)))",
            "x.assign(v=x.v.map_partitions(lambda v: pd.concat([v, v]), meta=('v', float)))",
            "x[x.v.apply(boom, meta=('v', bool))]",
            "x.assign(v=dd.to_numeric(x.v.astype(str) + '?').astype(float))",
            "x.groupby('k').apply(boom, meta=x._meta)",
            "x.map_overlap(boom, 1, 0, meta=x._meta)",
        ],
        "x.map_partitions(locked(), meta=x._meta)",
        ["x.assign(v=x.v + count_of(y))", "x[x.k + count_of(y) > 0]"],
        {
            "array": [
                "da.ones((4, 4), chunks=2) + x.v.values.sum()",
                "x.v.to_dask_array().sum() + da.eye(4)",
            ],
            "bag": ["x.v.to_bag()"],
            "delayed": ["dask.delayed(len)(x)", "dask.delayed(len)(x.to_delayed())"],
            "frame": [
                "x.assign(k=1 + x.k % 2)",
                "x.assign(w=1).assign(u=2)[['k', 'v']]",
                "x[x.k > 0]",
                "x[['k', 'v']]",
                "x.optimize()",
                "dd.from_delayed(x.to_delayed(), meta=x._meta, divisions=x.divisions)",
            ],
        },
        [
            *_ENDS,
            "x.v.sum().compute()",
            "x.groupby('k').v.mean().compute()",
            "x.head(3, npartitions=-1)",
            "len(x[x.v > 0])",
            "x.to_parquet(folder / 'out')",
            "x.to_csv(str(folder / 'out-*.csv'))",
        ],
    ),
    "bag": Kind(
        "db.from_sequence([serial + 1.0, 2.0, 3.0, 4.0], npartitions=2)",
        "x.map(poisoned_value)",
        [
            "x.map(boom)",
            "x.map(boom_in_a_pool)",
            "x.filter(boom)",
            "x.map_partitions(boom)",
            "x.pluck('a')",
            "x.map(len)",
            "x.flatten()",
        ],
        "x.map(locked())",
        ["x.map(same, y)", "x.map(same, y.count())"],
        {
            "frame": ["as_frame(x.map(lambda v: (v,)).to_dataframe(meta={'v': float}))"],
            "delayed": ["dask.delayed(len)(x)", "x.count().to_delayed()"],
            "bag": [
                "db.from_delayed(x.to_delayed())",
                "db.Bag(dict(x.dask), x.name, x.npartitions)",
                "x.map(lambda v: v)",
                "x.map(lambda v: [v]).flatten()",
                "x.map(lambda v: (v,)).pluck(0)",
                "x.map(lambda v: (v, 1)).starmap(add)",
                "x.map(lambda v: (v, 1)).unzip(2)[0]",
                "x.filter(lambda v: True)",
            ],
        },
        [*_ENDS, "x.count().compute()", "list(x)", "x.map(str).to_textfiles(str(folder / 'out-*.txt'))"],
    ),
    "delayed": Kind(
        "dask.delayed(same)(serial + 3)",
        "dask.delayed(poisoned_value)(x)",
        [
            "dask.delayed(boom)(x)",
            "dask.delayed(boom_in_a_pool)(x)",
            "x + 'a' + 1",
            "x.missing",
            "x.missing()",
        ],
        "dask.delayed(locked())(x)",
        ["dask.delayed(same)(x, y)"],
        {
            "array": ["da.ones((4, 4), chunks=2) + da.from_delayed(dask.delayed(np.float64)(x), (), float)"],
            "frame": ["dd.from_delayed([dask.delayed(table)(x)], meta=table(0))"],
            "bag": ["db.from_delayed([dask.delayed(list)((x, x))])"],
            "delayed": [
                "dask.delayed(same, pure=True)(x)",
                "dask.delayed(sum)([x, x, 1])",
                "dask.delayed({'a': x})['a']",
                "Delayed(x.key, dict(x.dask))",
                "x.real",
                "x.conjugate()",
            ],
        },
        _ENDS,
    ),
    "data_array": Kind(
        "dataset(serial).v.chunk(t=2)",
        "x.copy(data=x.data.map_blocks(poisoned_block, meta=x.data._meta))",
        [
            "xr.apply_ufunc(boom, x, dask='parallelized', output_dtypes=[float])",
            "x.map_blocks(boom, template=x)",
            "x.astype(int) ** (x.isnull().astype(int) - 1) * 1.0",
        ],
        "xr.apply_ufunc(locked(), x, dask='parallelized', output_dtypes=[float])",
        ["x + y.count().reset_coords(drop=True)"],
        {"array": ["x.data"], "dataset": ["x.to_dataset(name='v')"]},
        [*_ENDS, "x.values", "x.load()", "x.mean('t').compute()"],
    ),
    "dataset": Kind(
        "dataset(serial).chunk(t=2)",
        "x.copy(data={'v': x.v.data.map_blocks(poisoned_block, meta=x.v.data._meta)})",
        [
            "xr.apply_ufunc(boom, x, dask='parallelized', output_dtypes=[float])",
            "x.map_blocks(boom, template=x)",
        ],
        "x.map_blocks(locked(), template=x)",
        ["x + y.count().reset_coords(drop=True)"],
        {"data_array": ["x.v"], "frame": ["as_frame(x.to_dask_dataframe()[['v']])"]},
        [*_ENDS, "x.load()", "x.to_dataframe()"],
    ),
}
