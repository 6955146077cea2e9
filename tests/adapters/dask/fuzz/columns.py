"""DataFrame programs in which one step spoils the column `c`, and a later one fails on it."""

import random

from .programs import Program, Step

_SOURCE = (
    "dd.from_pandas(table(serial).assign(c=[str(each) for each in range(len(table(0)))]), npartitions=2)"
)
_SIDE = "dd.from_pandas(pd.DataFrame({'k': [1, 2], NEW: [serial, 1]}), npartitions=1)"

# Each keeps `k`, `v` and whatever has become of `c`. NEW is a fresh name.
_HARMLESS = [
    "x[x.k > 0]",
    "x.assign(**{NEW: x.v * 2})",
    "x.assign(v=x.v + 1)",
    "x.assign(**{NEW: 1}).drop(columns=NEW)",
    "x.assign(**{NEW: 1}).rename(columns={NEW: NEW + 'r'})",
    "x[list(x.columns)[::-1]]",
    "x.astype({'v': 'float32'})",
    "x.fillna({'v': 0})",
    "x.dropna(subset=['v'])",
    "x.repartition(npartitions=3)",
    "x.reset_index(drop=True)",
    "x.map_partitions(same)",
    "x.sort_values('k')",
    "x.shuffle('k')",
    "x.query('k > 0')",
    "dd.concat([x, x])",
    f"x.merge({_SIDE}, on='k', how='left')",
    "x.merge(x.groupby('k').v.mean().rename(NEW).reset_index(), on='k')",
]
# The steps that spoil the column, and those that then fail.
_FAULTS = {
    "dropped column": (
        [
            "x.drop(columns='c')",
            "x[['k', 'v']]",
            "x.loc[:, ['k', 'v']]",
            "x.rename(columns={'c': 'd'})",
            "x.select_dtypes('number')",
            "x.groupby('k').agg({'v': 'sum'}).reset_index()",
            "x.groupby('k').v.mean().reset_index()",
            "x.melt(id_vars='k', value_vars=['v'], value_name='w').rename(columns={'w': 'v'})",
            "x.merge(x[['k', 'c']], on='k')",
            "x.map_partitions(lambda part: part.drop(columns='c'))",
        ],
        [
            "x.map_partitions(lambda part: part['c'], meta=('c', str))",
            "x.map_partitions(lambda part: part[['v', 'c']], meta={'v': float, 'c': str})",
            "x.apply(lambda row: row.c, axis=1, meta=('c', str))",
            "x.apply(lambda row: row['c'], axis=1, meta=('c', str))",
            "x.groupby('k').apply(lambda group: len(group['c']), meta=('c', int))",
            "x.sort_values('c')",
        ],
    ),
    "wrong type": (
        [
            "x.assign(c=x.c + '?')",
            "x.assign(c=x.v.astype(str) + '?')",
            "x.assign(c='?')",
            "x.assign(c=x.c.str.replace('', '?'))",
            "x.assign(c=x.v.map(lambda v: '?', meta=('c', float)))",
            "x.assign(c=x.apply(lambda row: '?', axis=1, meta=('c', int)))",
            "x.drop(columns='c').merge(dd.from_dict({'k': [1, 2], 'c': ['?', '?']}, 1), on='k')",
        ],
        [
            "x.c.astype(float) * 2",
            "x.astype({'c': 'int32', 'v': 'float32'})",
            "dd.to_numeric(x.c)",
            "x.c.map(int, meta=('c', int))",
            "x.assign(n=x.c.astype('int16'))",
        ],
    ),
}


def draw(seed):
    choose = random.Random(seed)
    kind = choose.choice(list(_FAULTS))
    upstream, fault = map(choose.choice, _FAULTS[kind])
    texts = [(_SOURCE, "healthy")]
    for planted in [(upstream, "upstream"), (fault, "fault")]:
        texts += [(choose.choice(_HARMLESS), "healthy") for _ in range(choose.randint(0, 3))]
        texts.append(planted)
    program = Program(seed, fault=kind)
    for number, (text, role) in enumerate(texts):
        in_helper = number > 0 and choose.random() < 0.3
        program.steps.append(Step("x", text.replace("NEW", f"'n{number}'"), in_helper, role=role))
    program.steps.append(
        Step("_", choose.choice(["x.compute()", "dask.compute(x)", "x.persist().compute()"]))
    )
    return program
