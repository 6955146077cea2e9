"""Graph functions and interfaces."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from types import MethodType
from typing import Any

from ._array import Array, Unpackable, result_arrays
from .graph.bodies import build_body, recursion_error
from .graph.handle import is_array, nodes_of
from .graph.methods import Built, bodies_of
from .graph.nodes import Control, Interface, Node, Result, name_of
from .graph.trees import Structure, flatten


class _Building(threading.local):
    def __init__(self) -> None:
        self.keys: list[tuple[object, ...]] = []


_building = _Building()


class function:
    """A graph function: its body is built once for each set of arguments that are no arrays."""

    def __init__(self, python_function: Callable[..., Any]) -> None:
        if not callable(python_function):
            raise TypeError(f"@executor.function takes a function, not {type(python_function).__name__}")
        functools.update_wrapper(self, python_function, updated=())
        self._function = python_function
        self._signature = None
        if inspect.isfunction(python_function):
            # A decorator's wrapper may take other arguments than the function that it wraps.
            self._signature = inspect.signature(python_function, follow_wrapped=False)
        self._bodies: dict[Structure, Built] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments, arrays = self._arguments((), args, kwargs)
        if arguments not in self._bodies:
            self._bodies.setdefault(arguments, self._build((), arguments))
        return _call(self._bodies[arguments], arrays)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        if instance is None:
            return self
        return MethodType(self._call_method, instance)

    def __reduce__(self) -> str:
        """Pickled and copied by name, as a plain function is."""
        return str(getattr(self, "__qualname__", name_of(self._function)))

    def _call_method(self, instance: object, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(instance, tuple) and hasattr(instance, "_make"):
            return self(instance, *args, **kwargs)  # a named tuple stands for its items
        arguments, arrays = self._arguments((instance,), args, kwargs)
        if not type(instance).__weakrefoffset__:  # nothing would tell when to free a stored body
            return _call(self._build((instance,), arguments), arrays)
        bodies, key = bodies_of(instance), (self, arguments)
        built = bodies.get(key)
        if built is None:
            built = bodies.keep(instance, key, self._build((instance,), arguments))
        return _call(built, arrays)

    def _arguments(
        self, own: tuple[Any, ...], args: tuple[Any, ...], kwargs: Any
    ) -> tuple[Structure, list[Any]]:
        if kwargs and self._signature:
            bound = self._signature.bind(*own, *args, **kwargs)  # f(x=a) shares the body of f(a)
            args, kwargs = bound.args[len(own) :], bound.kwargs
        arrays: list[Any] = []
        return flatten((args, kwargs), is_array, arrays), arrays

    def _build(self, own: tuple[Any, ...], arguments: Structure) -> Built:
        key, building = (self, arguments, *map(id, own)), _building.keys
        if key in building:
            raise recursion_error(name_of(self._function))
        python_function = self._function
        if own:
            python_function = MethodType(python_function, *own)
        building.append(key)
        try:
            return build_body(python_function, arguments, is_array, Array)
        finally:
            building.pop()


def _call(built: Built, arrays: list[Any]) -> Any:
    body, results = built
    return result_arrays(Node(Control("call", (body,)), tuple(nodes_of(arrays))), results)


def interface(name: str) -> Callable[..., Array]:
    """A callable whose graph function is given at run time, as `feed[name]`.

    A call gives one Array. If the callee has several results, unpack or index that Array.
    """
    if not isinstance(name, str):
        raise TypeError(f"the name of an interface is text, not {type(name).__name__}")

    def call(*args: Any, **kwargs: Any) -> Array:
        arrays: list[Any] = []
        arguments = flatten((args, kwargs), is_array, arrays)
        node = Node(Interface(name, arguments, Array), tuple(nodes_of(arrays)))
        return Unpackable(Node(Result(0), (node,)))

    return call
