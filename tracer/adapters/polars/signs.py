"""Errors that depend on the data, and the only calls and steps that raise each."""

from __future__ import annotations

import re
from typing import NamedTuple

from .stand_ins import Filling
from .steps import Step
from .suspects import Suspect


class Sign(NamedTuple):
    """Three regular expressions."""

    message: str
    calls: str = ""  # as Polars prints them
    steps: str = ""  # by kind

    def fits(self, suspect: Suspect) -> bool:
        if isinstance(suspect, Step):
            return bool(self.steps and re.fullmatch(self.steps, suspect.kind))
        return bool(self.calls and re.fullmatch(self.calls, suspect.call))


_CSV = r".*csv.*|sql"
_SCAN = r".*(scan|read)_.*|python_source.*|sql"

_SIGNS = [
    Sign(r"^join keys did not fulfill", steps="join"),
    Sign(r"^'union'/'concat' inputs should all have the same schema", steps="concat|union|sql"),
    Sign(r"^argument in operation 'asof_join'", steps="join_asof|sql"),
    Sign(r"^argument in operation 'group_by_dynamic'", steps="group_by_dynamic"),
    Sign(r"^argument in operation 'rolling'", "rolling", "rolling|sql"),
    Sign(r"^input data is not sorted", "rolling.*", "rolling|group_by_dynamic|join_asof|sql"),
    Sign(
        r"^null values in `?(rolling|dynamic group_by|group_by_dynamic)",
        "rolling",
        "rolling|group_by_dynamic",
    ),
    Sign(r"^exploded columns must have matching", steps="explode|sql"),
    Sign(r"^python: \w+", "python_udf|.*fold|.*reduce|rolling_map", f"map_.*|.*sink.*|{_SCAN}"),
    Sign(r"^UDF called without return type", "python_udf|pipe_with_dtype"),
    Sign(r"^expected output type .* set `return_dtype`", "python_udf|.*fold|.*reduce"),
    Sign(
        r"^The output schema of 'LazyFrame.map' is incorrect|^Expected 'LazyFrame.map' to return",
        steps="map_batches",
    ),
    Sign(r"^caught exception during execution of a Python source", steps="python_source.*"),
    Sign(
        r"^could not parse .* as dtype .* at column|^found more fields than defined|^CSV malformed",
        steps=_CSV,
    ),
    Sign(r"^invalid utf-8 sequence|^empty CSV|^schema (lengths|names) differ", steps=_CSV),
    Sign(r"^CSV format does not support|^datatype .* cannot be written to (CSV|csv)", steps=".*sink_csv.*"),
    Sign(r"^parquet: ", steps=".*parquet.*|scan_delta|scan_iceberg|python_source.*|sql"),
    Sign(r"^data type mismatch for column|^extra column in file|^did not find column", steps=_SCAN),
    Sign(
        r"^could not find an appropriate format to parse|^unable to determine date parsing",
        r"str\.strptime",
        "sql",
    ),
    Sign(r"^strptime / to_datetime was called with no format", r"str\.strptime", "sql"),
    Sign(r"^strict integer parsing failed", r"str\.to_integer"),
    Sign(r"^error deserializing JSON|^error deserializing value", r"str\.json_decode", ".*json.*"),
    Sign(r"^invalid `?(hex|base64)`? encoding", r"(str|bin)\..*decode"),
    Sign(r"^incomplete mapping specified", "replace_strict"),
    Sign(r"^get index is out of bounds", r"(list|arr|bin)\.get|get|(list|arr)\.to_struct", "sql"),
    Sign(r"^gather indices are out of bounds", r"((list|arr)\.)?(gather|get)|(min|max)_by", "gather|sql"),
    Sign(r"^not all elements have the specified width", r"list\.to_array|strict_cast|cast", "cast|sql"),
    Sign(r"^aggregation 'item' expected", "item", "pivot|sql"),
    Sign(r"^cannot take a larger sample", r"(list\.)?sample.*"),
    Sign(r"^cannot reshape", "reshape"),
    Sign(r"^Invalid (date|time) components", r"dt\.(datetime|replace)", "sql"),
    Sign(
        r"^datetime '.*' is (ambiguous|non-existent) in time zone",
        r"dt\.(replace.*|datetime|combine|truncate|round|offset_by|month_.*)|str\.strptime|.*range.*|.*rolling.*|.*business.*",
        "rolling|group_by_dynamic|sql",
    ),
    Sign(r"^date .* is not a business date", r".*add_business_days"),
    Sign(r"^quantiles are not unique", "qcut"),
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


def sign_of(message: str) -> Sign | None:
    return next((sign for sign in _SIGNS if re.search(sign.message, message)), None)
