"""A random query with one failing step among look-alikes never gets a wrong certain answer."""

import os
import random

import pytest

import tracer

pl = pytest.importorskip("polars", reason="Polars is not installed")
SEEDS = int(os.environ.get("POLARS_SEEDS", "60"))

# Each works on {text} = good, {gap} = n and {name} = n, and keeps those columns as they are.
STEPS = [
    "{lf}.with_columns({new}=pl.col('{text}').cast(pl.Int64))",
    "{lf}.with_columns(pl.col('n') + 0, pl.col('{text}').cast(pl.Int64).alias('{new}'))",
    "{lf}.with_columns(pl.col('day', '{text}').str.head(1).cast(pl.Int64).name.suffix('{new}'))",
    "{lf}.with_columns({new}=pl.when(pl.col('n') > 0).then(pl.col('{text}').cast(pl.Int64)))",
    "{lf}.with_columns({new}=pl.col('{text}').cast(pl.Int64) + pl.col('{text}').cast(pl.Int64))",
    "{lf}.with_columns({new}=pl.col('{text}').cast(pl.Int64).sum().over('k'))",
    "{lf}.with_columns({new}=pl.col('{text}').map_elements(parse, return_dtype=pl.Int64))",
    "{lf}.with_columns({new}=pl.col('{text}').map_batches(parse_all, return_dtype=pl.Int64))",
    "{lf}.with_columns({new}=pl.col('{name}').map_batches(lambda series: series))",
    "{lf}.with_columns({new}=pl.col('{gap}').drop_nulls())",
    "{lf}.with_columns({new}=pl.col('{name}') * 2)",
    "{lf}.map_batches(lambda frame: (parse_all(frame['{text}']), frame)[1], projection_pushdown=False)",
    "{lf}.filter(pl.col('{text}').cast(pl.Int64) > 0)",
    "{lf}.filter(pl.col('n') > 0, pl.col('{name}') > 0)",
    "{lf}.sort('{name}')",
    "{lf}.sort(pl.col('{text}').cast(pl.Int64))",
    "{lf}.sql('SELECT *, CAST({text} AS BIGINT) AS {new} FROM self')",
    "{lf}.join({lf}.group_by('k').agg({new}=pl.col('{text}').cast(pl.Int64).sum()), on='k')",
    "{lf}.join(table().select(n='{key}', {new}='n'), on='n', how='left', validate='m:1')",
    "pl.concat([{lf}, table().with_columns({new}=pl.col('{text}').cast(pl.Int64))], how='diagonal')",
    "pl.concat([{lf}, pl.scan_csv(folder / '{text}.csv', schema=table().collect_schema())], how='diagonal')",
]
# Its column is never used, so the optimiser drops it although it could not be computed.
DROPPED = "{lf}.with_columns(unused=pl.col('bad').cast(pl.Int32))"
SOUND = {"text": "good", "gap": "n", "name": "n", "key": "n"}
BROKEN = {"text": "bad", "gap": "gap", "name": "absent", "key": "k"}


def table():
    return pl.LazyFrame(
        {
            "n": [1, 2, 3, 4],
            "k": [1, 1, 2, 2],
            "gap": [1, None, 3, 4],
            "day": ["1st", "2nd", "3rd", "4th"],
            "good": ["1", "2", "3", "4"],
            "bad": ["1", "x", "3", "4"],
        }
    )


def parse(text):
    return int(text, 10)


def parse_all(series):
    return pl.Series([parse(text) for text in series], dtype=pl.Int64)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for name, number in (("good", "1"), ("bad", "x")):
        (folder / f"{name}.csv").write_text(f"n,k,gap,day,good,bad\n{number},1,1,1st,1,1\n")
    return folder


def random_program(generator):
    """Its lines, and the number of the one that fails."""
    count = generator.randint(1, 7)
    planted = generator.randrange(count)
    kinds = generator.sample(STEPS, 3)  # few kinds, so that steps look alike
    lines = ["lf = table()"]
    for index in range(count):
        words = BROKEN if index == planted else SOUND
        lines.append("lf = " + generator.choice(kinds).format(lf="lf", new=f"new{index}", **words))
    has_dropped_step = generator.random() < 0.2
    if has_dropped_step:
        lines.insert(1, "lf = " + DROPPED.format(lf="lf"))
        lines.append("lf = lf.drop('unused')")
    return lines, planted + 2 + has_dropped_step


def verdict(seed, folder, rerun):
    generator = random.Random(seed)
    lines, planted = random_program(generator)
    engine = generator.choice(["in-memory", "streaming"])
    scope = globals() | {"folder": folder}
    with tracer.trace(rerun=rerun):
        try:
            exec(compile("\n".join(lines), "<query>", "exec"), scope)
        except pl.exceptions.PolarsError:
            return "fails as it is built"  # SQL needs the schema at once
        try:
            scope["lf"].collect(engine=engine)
        except Exception as raised:
            error = raised
        else:
            return "does not fail"
    if "`i32`" in str(error):
        return "the unused step was not dropped"
    report = tracer.explain(error)
    blamed = [
        frame.lineno for origin in report.origins for frame in origin.frames() if frame.filename == "<query>"
    ]
    if report.certain:
        assert blamed == [planted], (seed, engine, lines)
        return "certain"
    assert planted in blamed or report.to_dict()["omitted"], (seed, engine, lines)
    return "listed" if planted in blamed else "counted"


@pytest.mark.parametrize("rerun", [False, True])
def test_no_certain_answer_is_wrong(folder, rerun, record_property):
    verdicts = [verdict(seed, folder, rerun) for seed in range(SEEDS)]
    record_property("verdicts", {kind: verdicts.count(kind) for kind in set(verdicts)})
    # Never being certain must not pass.
    assert verdicts.count("certain") > SEEDS * (0.75 if rerun else 0.15)
