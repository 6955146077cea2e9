"""Turns a call into nodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from ..graph.handle import Handle
from ..graph.nodes import Kernel, Node
from .catalog import KERNELS, kernel_for
from .purity import check_pure

_CONTAINERS = (list, tuple, dict, slice)
_GETITEM = KERNELS["operator.getitem"]


def _take_apart(container: Any) -> tuple[Kernel, Sequence[Any]]:
    """The op that rebuilds a container as its built-in type, and that op's arguments."""
    if isinstance(container, slice):
        return KERNELS["pack.slice"], (container.start, container.stop, container.step)
    if isinstance(container, dict):
        return KERNELS["pack.dict"], tuple(chain.from_iterable(container.items()))
    if isinstance(container, list):
        return KERNELS["pack.list"], container
    return KERNELS["pack.tuple"], container


def holds_node(args: Sequence[Any]) -> bool:
    return Node in map(type, args)


def operand(value: Any) -> Any:
    """What a pure op keeps of an argument: a node if it is or holds an Array, or else a literal.

    Containers are copied, since the program may change them before the run. Arrays never are.
    """
    if isinstance(value, Handle):
        return value._node
    if not isinstance(value, _CONTAINERS):
        return value
    pack, items = _take_apart(value)
    args = tuple(map(operand, items))
    if holds_node(args):
        return Node(pack, args)
    assert pack.function is not None
    return pack.function(*args)


def _pack_named_tuple(cls: Any, *items: Any) -> Any:
    return cls._make(items)


def _python_operand(value: Any, enclosing: tuple[int, ...] = ()) -> Any:
    """Like `operand`, for Python code: whatever holds no Array stays the very object that was given."""
    if isinstance(value, Handle):
        return value._node
    if not isinstance(value, _CONTAINERS) or id(value) in enclosing:  # a container may hold itself
        return value
    pack, items = _take_apart(value)
    enclosing = (*enclosing, id(value))
    args = tuple(_python_operand(item, enclosing) for item in items)
    if not holds_node(args):
        return value
    if isinstance(value, tuple) and hasattr(value, "_make"):
        pack = Kernel("tuple", partial(_pack_named_tuple, type(value)))
    return Node(pack, args)


def pure_node(key: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Node:
    kernel = kernel_for(key, tuple(kwargs))
    operands = tuple(map(operand, (*args, *kwargs.values())))
    check_pure(kernel, operands)
    return Node(kernel, operands)


def python_node(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Node:
    operands = tuple(map(_python_operand, (*args, *kwargs.values())))
    return Node(Kernel(name, function, tuple(kwargs)), operands)


def item_node(node: Node, index: int) -> Node:
    return Node(_GETITEM, (node, index))
