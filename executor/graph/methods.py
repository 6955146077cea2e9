"""The bodies of an instance's graph methods, which are freed with the instance.

A class with `__slots__` needs `__weakref__` and `__dict__`, or its method may be built at each call.
"""

from __future__ import annotations

import gc
import weakref
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import Any

from .nodes import Body
from .trees import Structure

type Built = tuple[Body, Structure]  # a body, and the structure of its results


class MethodBodies(dict[object, Built]):
    """Kept outside the instance where possible, since programs read `vars()` of their own objects."""

    def __init__(self, instance: object) -> None:
        self._finalizer = weakref.finalize(instance, self.clear)  # which also keeps this table alive

    def keep(self, instance: object, key: object, built: Built) -> Built:
        """Stores a body, and returns the one to use: another thread may have stored its own first."""
        if self._finalizer.alive and _refers_to((key, built), instance):
            # From outside, this body would keep the instance alive for ever. Stored on the instance,
            # it makes a cycle that the garbage collector can free.
            attributes = getattr(instance, "__dict__", None)
            if not isinstance(attributes, dict):
                return built
            attributes["_executor_bodies"] = self
            self._instance = instance  # a shallow copy holds this table too, and the id must stay taken
            self._finalizer.detach()
        return self.setdefault(key, built)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a deep copy of the instance builds its own bodies."""
        return dict, ()


_by_instance_id: weakref.WeakValueDictionary[int, MethodBodies] = weakref.WeakValueDictionary()


def bodies_of(instance: object) -> MethodBodies:
    bodies = _by_instance_id.get(id(instance))
    if bodies is None:
        bodies = _by_instance_id.setdefault(id(instance), MethodBodies(instance))
    return bodies


def _refers_to(start: object, target: object) -> bool:
    """Classes, modules and globals are not searched: what they hold stays alive anyway."""
    seen: set[int] = set()
    pending: list[Any] = [start]
    while pending:
        item = pending.pop()
        if item is target:
            return True
        if id(item) in seen or not gc.is_tracked(item) or issubclass(type(item), type | ModuleType):
            continue
        seen.add(id(item))
        if type(item) is FunctionType:
            seen.update((id(item.__globals__), id(_builtins_of(item))))
        pending += gc.get_referents(item)
    return False


_builtins_of = attrgetter("__builtins__")  # which only some versions of typeshed know
