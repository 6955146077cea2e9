"""The table, files and names that the fuzzer's programs start from."""

import datetime as dt

import polars as pl

ROWS = 6


def table():
    days = [dt.date(2024, 1, day) for day in (1, 2, 3, 4, 5, 8)]
    moments = [dt.datetime(2024, 3, day, 2, 30) for day in (1, 2, 3, 4, 5, 6)]
    return pl.DataFrame(
        {
            "id": [1, 2, 3, 4, 5, 6],
            "k": [1, 1, 2, 2, 3, 3],
            "i": [3, 1, 2, 6, 5, 4],
            "big": [1, 2, 3000, 4, 5, 6],
            "gap": [1, None, 3, None, 5, 6],
            "f": [0.5, 0.25, 0.75, 0.125, 0.375, 0.625],
            "b": [True, False, True, True, False, True],
            "s": ["a b", "b c", "c a", "a b", "b c", "c a"],
            "num": ["1", "2", "3", "4", "5", "6"],
            "zip": ["10", "20", "30", "40", "50", "60"],
            "dirty": ["1", "2", "n/a", "4", "5", "6"],
            "day": [str(day) for day in days],
            "badday": [*map(str, days[:5]), "soon"],
            "json": ['{"a": 1}'] * ROWS,
            "d": days,
            "t": moments,
            "gapt": [*moments[:5], dt.datetime(2024, 3, 31, 2, 30)],
            "span": [dt.timedelta(hours=hours) for hours in range(ROWS)],
            "l": [[1, 2], [3, 4], [5, 6], [7, 8], [9, 1], [2, 3]],
            "ragged": [[1, 2], [3], [5, 6], [7, 8], [9, 1], [2, 3]],
            "st": [{"x": number, "y": "1"} for number in range(ROWS)],
        }
    ).with_columns(
        arr=pl.col("l").list.to_array(2),
        bin=pl.col("zip").cast(pl.Binary),
        cat=pl.col("s").cast(pl.Categorical),
        tz=pl.col("t").dt.replace_time_zone("UTC"),
    )


def write_files(folder):
    table().write_parquet(folder / "table.parquet")
    table().write_ipc(folder / "table.ipc")
    side = pl.DataFrame({"id": [1, 2, 3, 4, 5, 6], "v": [6, 5, 4, 3, 2, 1]})
    for name in ("good", "corrupt", "mixed"):
        (folder / name).mkdir()
        side.head(3).write_parquet(folder / name / "first.parquet")
        side.tail(3).write_parquet(folder / name / "second.parquet")
    (folder / "corrupt/second.parquet").write_text("this is no Parquet file")
    side.tail(3).cast({"v": pl.String}).write_parquet(folder / "mixed/second.parquet")
    side.write_csv(folder / "side.csv")
    side.rename({"v": "w"}).write_csv(folder / "other.csv")
    side.write_ndjson(folder / "side.ndjson")
    (folder / "dirty.csv").write_text("id,v\n1,2\n2,many\n")
    (folder / "ragged.csv").write_text("id,v\n1,2\n2,3,4\n")


def parse(text):
    return int(text, 10)


def parse_all(series):
    return pl.Series([parse(text) for text in series], dtype=pl.Int64)


def checked(frame, name):
    parse_all(frame[name])
    return frame


def names(folder):
    """The globals of a program."""
    return {
        "pl": pl,
        "c": pl.col,
        "cs": pl.selectors,
        "dt": dt,
        "folder": folder,
        "parse": parse,
        "parse_all": parse_all,
        "checked": checked,
        "side": lambda: pl.LazyFrame({"id": [1, 2, 3, 4, 5, 6], "v": [6, 5, 4, 3, 2, 1]}),
        "table": table,
        "BASE": table().columns,
        "TYPES": table().schema,
    }
