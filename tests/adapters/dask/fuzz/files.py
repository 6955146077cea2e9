"""Real files for programs to start from. Each format can be written with one file, or chunk, damaged."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

COORDS = {"t": pd.date_range("2024-01-01", periods=4), "p": [0.0, 1.0, 2.0, 3.0]}
JUNK = b"neither a header nor data"


def grid(serial):
    return np.arange(1.0, 17).reshape(4, 4) / 20 + np.eye(4) + serial / 1e6


def table(serial):
    times = pd.date_range("2024-01-01", periods=8, name="t")
    return pd.DataFrame({"k": [1, 2] * 4, "v": np.arange(1.0, 9) + serial / 1e6}, index=times)


def dataset(serial):
    return xr.Dataset({"v": (("t", "p"), grid(serial))}, coords=COORDS)


def as_frame(numbers):
    """Gives a DataFrame with a column v the other column of a program's frame."""
    return numbers.assign(k=1)[["k", "v"]]


def count_of(collection):
    """A scalar that needs all of a DataFrame, a Series or a scalar."""
    if collection.ndim == 0:
        return (collection == collection) * 1
    return collection.map_partitions(len).sum()


def _halves(serial):
    return enumerate([table(serial).iloc[:4], table(serial).iloc[4:]])


def _csv(folder, serial, is_damaged):
    for number, half in _halves(serial):
        half.to_csv(folder / f"day-{number}.csv", index=False)
    if is_damaged:
        (folder / "day-1.csv").write_text("k,v\n1,2.0\nx,y\n")


def _json(folder, serial, is_damaged):
    for number, half in _halves(serial):
        half.to_json(folder / f"day-{number}.json", orient="records", lines=True)
    if is_damaged:
        (folder / "day-1.json").write_bytes(JUNK)


def _parquet(folder, serial, is_damaged):
    for number, half in _halves(serial):
        half.to_parquet(folder / f"day-{number}.parquet")
    if is_damaged:
        (folder / "day-1.parquet").write_bytes(JUNK)


def _text(folder, serial, is_damaged):
    (folder / "day-0.txt").write_text(f"{serial}\n2\n")
    (folder / "day-1.txt").write_bytes(b"\xff\n" if is_damaged else b"3\n4\n")


def _npy(folder, serial, is_damaged):
    da.to_npy_stack(folder / "stack", da.from_array(grid(serial), chunks=2))
    if is_damaged:
        (folder / "stack" / "1.npy").write_bytes(JUNK)


def _zarr(folder, serial, is_damaged):
    dataset(serial).to_zarr(folder / "in.zarr", encoding={"v": {"chunks": (2, 4)}}, zarr_format=2)
    if is_damaged:
        (folder / "in.zarr" / "v" / "1.0").write_bytes(JUNK)


def _netcdf(folder, serial, is_damaged):
    for number in (0, 1):
        half = dataset(serial).isel(t=slice(2 * number, 2 * number + 2))
        half.to_netcdf(folder / f"day-{number}.nc", engine="netcdf4", encoding={"v": {"fletcher32": True}})
    if is_damaged:
        file, values = folder / "day-1.nc", half.v.values.tobytes()
        file.write_bytes(file.read_bytes().replace(values, bytes(len(values))))


@dataclass(frozen=True)
class Format:
    kind: str
    reader: str
    write: Callable
    damaged: str | None  # the name that a note should give
    needs: str = "dask"


_FORMATS = [
    Format("frame", "dd.read_csv(folder / 'day-*.csv')", _csv, "day-1.csv"),
    Format("frame", "dd.read_table(folder / 'day-*.csv', sep=',')", _csv, "day-1.csv"),
    Format("frame", "dd.read_json(folder / 'day-*.json')", _json, "day-1.json"),
    Format("frame", "dd.read_parquet(folder)", _parquet, "day-1.parquet"),
    Format("bag", "db.read_text(str(folder / 'day-*.txt'), encoding='utf-8').map(float)", _text, "day-1.txt"),
    Format("array", "da.from_npy_stack(folder / 'stack')", _npy, None),
    Format("array", "da.from_zarr(str(folder / 'in.zarr'), component='v')", _zarr, "in.zarr", "zarr"),
    Format("dataset", "xr.open_zarr(folder / 'in.zarr')", _zarr, "in.zarr", "zarr"),
    Format(
        "dataset", "xr.open_dataset(folder / 'in.zarr', engine='zarr', chunks={})", _zarr, "in.zarr", "zarr"
    ),
    Format("dataset", "xr.open_mfdataset(str(folder / 'day-*.nc'))", _netcdf, "day-1.nc", "netCDF4"),
]
FORMATS = [each for each in _FORMATS if find_spec(each.needs)]
