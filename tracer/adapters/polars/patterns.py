"""Errors that depend on the data, and the only calls and steps that raise each."""

from __future__ import annotations

import re
from typing import NamedTuple

from .parts import Op
from .stand_ins import Filling
from .steps import Step


class DataError(NamedTuple):
    """Regular expressions for a message, and for the calls and steps that can raise it."""

    message: str
    calls: str = ""  # as Polars prints them
    steps: str = ""  # by kind

    def fits(self, op: Op) -> bool:
        if isinstance(op, Step):
            return bool(self.steps and re.fullmatch(self.steps, op.kind))
        return bool(self.calls and re.fullmatch(self.calls, op.call))


_CSV = r".*csv.*|sql"
_SCAN = r".*(scan|read)_.*|python_source.*|sql"

DATA_ERRORS = [
    DataError(r"^join keys did not fulfill", steps="join"),
    DataError(r"^'union'/'concat' inputs should all have the same schema", steps="concat|union|sql"),
    DataError(
        r"^column name mismatch: expected|^unable to vstack, column names don't match",
        steps="concat|union|merge_sorted|map_.*|python_source.*|sql",
    ),
    DataError(r"^argument in operation 'asof_join'", steps="join_asof|sql"),
    DataError(r"^argument in operation 'group_by_dynamic'", steps="group_by_dynamic"),
    DataError(r"^argument in operation 'rolling'", "rolling", "rolling|sql"),
    DataError(r"^input data is not sorted", "rolling.*", "rolling|group_by_dynamic|join_asof|sql"),
    DataError(
        r"^null values in `?(rolling|dynamic group_by|group_by_dynamic)",
        "rolling",
        "rolling|group_by_dynamic",
    ),
    DataError(r"^exploded columns must have matching", steps="explode|sql"),
    DataError(r"^UDF called without return type", "python_udf|pipe_with_dtype"),
    DataError(r"^expected output type .* set `return_dtype`", "python_udf|.*fold|.*reduce"),
    DataError(
        r"^The output schema of 'LazyFrame.map' is incorrect|^Expected 'LazyFrame.map' to return",
        steps="map_batches",
    ),
    DataError(r"^caught exception during execution of a Python source", steps="python_source.*"),
    DataError(
        r"^could not parse .* as dtype .* at column|^found more fields than defined|^CSV malformed",
        steps=_CSV,
    ),
    DataError(r"^invalid utf-8 sequence|^empty CSV|^schema (lengths|names) differ", steps=_CSV),
    DataError(
        r"^CSV format does not support|^datatype .* cannot be written to (CSV|csv)", steps=".*sink_csv.*"
    ),
    DataError(r"^parquet: ", steps=".*parquet.*|scan_delta|scan_iceberg|python_source.*|sql"),
    DataError(r"^data type mismatch for column|^extra column in file|^did not find column", steps=_SCAN),
    DataError(
        r"^could not find an appropriate format to parse|^unable to determine date parsing",
        r"str\.strptime",
        "sql",
    ),
    DataError(r"^`?strptime`? / `?to_datetime`? was called with no format", r"str\.strptime", "sql"),
    DataError(r"^strict integer parsing failed", r"str\.to_integer"),
    DataError(r"^error deserializing JSON|^error deserializing value", r"str\.json_decode", ".*json.*"),
    DataError(r"^invalid `?(hex|base64)`? encoding", r"(str|bin)\..*decode"),
    DataError(r"^incomplete mapping specified", "replace_strict"),
    DataError(r"^get index is out of bounds", r"(list|arr|bin)\.get|get|(list|arr)\.to_struct", "sql"),
    DataError(
        r"^gather indices are out of bounds", r"((list|arr)\.)?(gather|get)|(min|max)_by", "gather|sql"
    ),
    DataError(r"^not all elements have the specified width", r"list\.to_array|strict_cast|cast", "cast|sql"),
    DataError(r"^aggregation 'item' expected", "item", "pivot|sql"),
    DataError(r"^cannot take a larger sample", r"(list\.)?sample.*"),
    DataError(r"^cannot reshape", "reshape"),
    DataError(r"^Invalid (date|time) components", r"dt\.(datetime|replace)", "sql"),
    DataError(
        r"^datetime '.*' is (ambiguous|non-existent) in time zone",
        r"dt\.(replace.*|datetime|combine|truncate|round|offset_by|month_.*)|str\.strptime|.*range.*|.*rolling.*|.*business.*",
        "rolling|group_by_dynamic|sql",
    ),
    DataError(r"^date .* is not a business date", r".*add_business_days"),
    DataError(r"^quantiles are not unique", "qcut"),
]

# Of the other errors, a stand-in's want of rows or values may cause the first kind, but never the second.
_ABOUT_DATA = re.compile(
    r"(?i)\b(null|empty|bounds|length|height|shape|sorted|single|one value|row|sample|width|index|conver)"
)
_ABOUT_CODE = re.compile(
    r"(?i)^regex error|dtype|datatype|\btypes?\b|^expected .*(got|to be)|not supported|unsupported|"
    r"^cannot (cast|compare)|^cannot format|^must specify one field"
)


def fillings_for(message: str) -> list[Filling]:
    """The stand-ins on which the same error proves an op faulty, whatever its data."""
    words = re.sub(r"`.*?`|'.*?'|\".*?\"", "", message.partition("\n")[0])
    if _ABOUT_DATA.search(words):
        return []
    if _ABOUT_CODE.search(words):
        return [Filling.ONES, Filling.NULLS, Filling.NO_ROWS]
    return [Filling.NULLS, Filling.NO_ROWS]


def data_error_for(message: str) -> DataError | None:
    return next((known for known in DATA_ERRORS if re.search(known.message, message)), None)
