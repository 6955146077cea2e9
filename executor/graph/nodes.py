"""The graph that a program builds: nodes, each an op and its arguments."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

import tracer

from .lines import building_line
from .trees import Structure

type Wrap = Callable[[Node], Any]  # `Array`, which is handed down since it imports all the folders

_build_order = count()


class Op:
    """What a node does."""

    name: str


@dataclass(frozen=True)
class Kernel(Op):
    """Calls a function on the values of the node's arguments."""

    name: str
    function: Callable[..., Any] | None  # None calls the method `name` of the first argument
    keywords: tuple[str, ...] = ()  # the names of the last arguments
    key: str | None = None  # in the catalog of pure ops; None is Python code, which may do anything
    ufunc: np.ufunc | None = None  # the elementwise ufunc with one result that this call amounts to
    fresh: bool = False  # the result never shares memory with an argument


@dataclass(frozen=True, eq=False)
class Data(Op):
    """An array that the program still holds, and may change between runs."""

    value: Any
    name = "asarray"


@dataclass(frozen=True, eq=False)
class Placeholder(Op):
    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None


@dataclass(frozen=True, eq=False)
class Parameter(Op):
    """Stands for an argument while the body of a graph function is built."""

    name: str


@dataclass(frozen=True, eq=False)
class Control(Op):
    """Runs bodies: "call", "cond" or "while_loop". Its value is a list, which Result ops pick from."""

    name: str
    bodies: tuple[Body, ...]


@dataclass(frozen=True, eq=False)
class Interface(Op):
    """Calls the function that the feed gives for `name`."""

    name: str
    structure: Structure  # of (args, kwargs)
    wrap: Wrap  # for the arguments of that function, whose body is built only at run time


@dataclass(frozen=True)
class Result(Op):
    index: int
    name = "result"


class Body:
    """A graph with parameters, which its call sites share. Its ops' origins continue theirs."""

    def __init__(self, name: str, within: Body | None = None) -> None:
        self.name = name
        self.depth: int = 0 if within is None else within.depth + 1  # of bodies that were being built
        self.parameters: list[Node] = []
        self.results: list[Any] = []
        self.base: tracer.Origin | None = None  # the stack under which it was built
        self.saved_base: tracer.Origin | None = None  # the same after load(), whose origins lack it


class Scope(NamedTuple):
    body: Body | None = None
    checked: bool = True  # for NaN and infinity


current_scope = ContextVar("executor scope", default=Scope())  # noqa: B039 (it is immutable)


@tracer.builds
class Node:
    """Immutable. An argument is another node, or else a literal that is passed as it is."""

    __slots__ = ("__tracer_origin__", "args", "line", "op", "order", "scope")
    __tracer_origin__: tracer.Origin | None

    def __init__(self, op: Op, args: tuple[Any, ...] = ()) -> None:
        self.op = op
        self.args = args
        self.order = next(_build_order)  # the order in which eager code would have run
        self.line = building_line()
        self.scope = scope = current_scope.get()
        # A body is built only once, and may yet be called under a trace.
        self.__tracer_origin__ = None if scope.body is None else tracer.capture()

    @property
    def owner(self) -> Body | None:
        """The body that it is part of. A placeholder belongs to the whole run."""
        if type(self.op) is Placeholder:
            return None
        return self.scope.body


def name_of(function: object) -> str:
    """For an op or a body. Never a repr, which may hold values."""
    name = getattr(function, "__name__", None)
    if isinstance(name, str):
        return name
    return type(function).__name__


def is_lazy(value: object) -> bool:
    """A Dask array, on which an op only builds more work."""
    return hasattr(type(value), "__dask_graph__")


def reachable(outputs: list[Node]) -> list[Node]:
    """In the order in which they were built, so each follows its arguments and its bodies."""
    found: set[Node] = set()
    bodies: set[Body] = set()
    pending: list[Any] = list(outputs)
    while pending:
        node = pending.pop()
        if type(node) is Node and node not in found:
            found.add(node)
            pending += node.args
            if type(node.op) is not Control:
                continue
            for body in node.op.bodies:
                if body not in bodies:
                    bodies.add(body)
                    pending += [*body.parameters, *body.results]
    return sorted(found, key=attrgetter("order"))
