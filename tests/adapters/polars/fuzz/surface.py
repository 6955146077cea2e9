"""Polars' public functions that build ops, and which of them a program calls."""

import inspect
import re
import sys
from contextlib import contextmanager
from functools import cache

import polars as pl
from polars.expr import whenthen
from polars.lazyframe.group_by import LazyGroupBy

BUILDS = re.compile(r"\b(Expr|LazyFrame|LazyGroupBy|Self|When|Then|Chained\w+|PolarsType|Selector)\b")


@cache
def builders():
    """Their names, by code."""
    owners = {"pl": pl, "LazyFrame": pl.LazyFrame, "LazyGroupBy": LazyGroupBy, "Expr": pl.Expr}
    owners |= {name: getattr(whenthen, name) for name in ("When", "Then", "ChainedWhen", "ChainedThen")}
    for name, member in vars(pl.Expr).items():
        if isinstance(member, property):
            owners[f"Expr.{name}"] = type(getattr(pl.col("a"), name))
    found = {}
    for prefix, owner in owners.items():
        for name, member in vars(owner).items():
            member = getattr(member, "__func__", member)
            if inspect.isfunction(member) and not name.startswith("_"):
                function = inspect.unwrap(member)
                if BUILDS.search(str(function.__annotations__.get("return"))):
                    found[function.__code__] = f"{prefix}.{name}"
    return found


@contextmanager
def recording(filename, reached):
    """Adds the builders that the code in a file calls itself. What Polars calls for it does not count."""
    names = builders()

    def on_event(frame, event, _):
        if event == "call" and frame.f_code in names:
            caller = frame.f_back
            while caller.f_code.co_name == "wrapper":  # a decorator's
                caller = caller.f_back
            if caller.f_code.co_filename == filename:
                reached.add(names[frame.f_code])

    before = sys.getprofile()
    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(before)
