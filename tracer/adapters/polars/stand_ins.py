"""Small frames with the columns of a step, and none of its data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import Any

import polars as pl

_ROWS = 2
_NAMESPACE = "tracer"


class Filling(Enum):
    NO_ROWS = auto()
    NULLS = auto()
    ONES = auto()  # Polars skips some checks of types until it meets a value


def can_stand_in(schema: Mapping[str, Any]) -> bool:
    """Polars panics, which prints, on a type that is unknown or that has two fields of one name."""
    # A stand-in for a map or an extension type could not be given categories of its own.
    hides_categories = re.search(r"(Map|Extension)\(.*Categorical", str(schema))
    return (
        not hides_categories
        and "Unknown" not in str(schema)
        and not any(map(_repeats_a_field, schema.values()))
    )


def _repeats_a_field(dtype: Any) -> bool:
    if isinstance(dtype, pl.List | pl.Array):
        return _repeats_a_field(dtype.inner)
    if not isinstance(dtype, pl.Struct):
        return False
    if len({field.name for field in dtype.fields}) < len(dtype.fields):
        return True
    return any(_repeats_a_field(field.dtype) for field in dtype.fields)


def stand_in(schema: Mapping[str, Any], filling: Filling) -> Any:
    """A PyLazyFrame."""
    schema = {name: _with_own_categories(dtype) for name, dtype in schema.items()}
    frame = pl.DataFrame(schema=schema)
    if filling is Filling.NULLS:
        frame = frame.clear(_ROWS)
    elif filling is Filling.ONES:
        frame = pl.DataFrame([_ones(name, dtype) for name, dtype in schema.items()])
    return frame.lazy()._ldf


def _with_own_categories(dtype: Any) -> Any:
    """Categories are shared by the whole process, so one that a trial added would be seen by the program."""
    if isinstance(dtype, pl.Categorical):
        physical = dtype.categories.physical()
        return pl.Categorical(pl.Categories(f"stand-in {physical}", _NAMESPACE, physical))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _with_own_categories(field.dtype) for field in dtype.fields})
    if isinstance(dtype, pl.List):
        return pl.List(_with_own_categories(dtype.inner))
    if isinstance(dtype, pl.Array):
        return pl.Array(_with_own_categories(dtype.inner), dtype.size)
    return dtype


def has_shared_categories(types: Iterable[Any]) -> bool:
    """True if one of these types holds categories of the program."""
    return any(
        isinstance(dtype, pl.Categorical) and dtype.categories.namespace() != _NAMESPACE
        for dtype in with_inner(types)
    )


def with_inner(types: Iterable[Any]) -> list[Any]:
    found = list(types)
    for each in found:
        if isinstance(each, pl.Struct):
            found += [field.dtype for field in each.fields]
        elif isinstance(each, pl.List | pl.Array):
            found.append(each.inner)
    return found


def _ones(name: str, dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct) and dtype.fields:
        return pl.DataFrame([_ones(field.name, field.dtype) for field in dtype.fields]).to_struct(name)
    if isinstance(dtype, pl.List):
        return pl.Series(name, [_ones("", dtype.inner)] * _ROWS, dtype=dtype)
    if dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.String, pl.Boolean, pl.Binary):
        return pl.Series(name, [1] * _ROWS).cast(dtype, strict=False)
    return pl.Series(name, dtype=dtype).clear(_ROWS)
