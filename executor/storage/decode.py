"""From the tables of a file to a graph. The file may be a stranger's: it can name only pure ops."""

from __future__ import annotations

from typing import Any

import tracer

from ..graph.nodes import (
    Body,
    Control,
    Data,
    Interface,
    Kernel,
    Node,
    Op,
    Parameter,
    Placeholder,
    Result,
    Scope,
    Wrap,
)
from ..graph.trees import Structure, flatten, unflatten
from ..numpy_ops.catalog import KERNELS, kernel_for
from ..numpy_ops.purity import check_pure
from .container import Unreadable
from .encode import FRAME_FIELDS
from .literals import Hole, Reader

_BODY_COUNTS = {"call": 1, "cond": 2, "while_loop": 2}


def decode(graph: dict[str, Any], data: bytes, wrap: Wrap) -> Any:
    reader = Reader(graph["arrays"], data)
    literals = [reader.decode(row) for row in graph["literals"]]
    frames = [_frame(row, graph["files"]) for row in graph["frames"]]
    origins = [tracer.Origin.from_frames(frames[index] for index in row) for row in graph["origins"]]
    bodies = [Body(str(name)) for name, *_ in graph["bodies"]]
    sites = [
        (_op(op, reader, bodies, wrap), _at(origins, origin), Scope(_at(bodies, body), bool(checked)))
        for op, origin, body, checked in graph["sites"]
    ]
    nodes: list[Node] = []

    def resolve(references: list[int]) -> list[Any]:
        return [nodes[index] if index >= 0 else literals[~index] for index in references]

    for site, *args in graph["nodes"]:
        op, origin, scope = sites[site]
        node = Node(op, tuple(resolve(args)))
        node.__tracer_origin__, node.scope = origin, scope
        nodes.append(node)
    for body, (_, parameters, results, *base) in zip(bodies, graph["bodies"], strict=True):
        body.parameters, body.results = [nodes[index] for index in parameters], resolve(results)
        if base:
            body.saved_base = _at(origins, base[0])
    for node in nodes:
        _validate(node)

    structure, count = _structure(reader.decode(graph["structure"]))
    if count != len(graph["outputs"]):
        raise ValueError("the outputs do not fit their containers")
    return unflatten(structure, iter([wrap(nodes[index]) for index in graph["outputs"]]))


def _at[Item](items: list[Item], index: int | None) -> Item | None:
    return None if index is None else items[index]


def _frame(row: Any, files: list[str]) -> dict[str, Any]:
    if isinstance(row, str):
        return {"remark": row}
    return dict(zip(FRAME_FIELDS, row[1:], strict=True), filename=files[row[0]])


def _structure(tree: Any) -> tuple[Structure, int]:
    holes: list[Any] = []
    return flatten(tree, lambda leaf: leaf is Hole, holes), len(holes)


def _op(row: Any, reader: Reader, bodies: list[Body], wrap: Wrap) -> Op:
    match row:
        case ["kernel", str(key), list(keywords)]:
            if key not in KERNELS:
                raise Unreadable(f"it uses the op {key!r}, which this op-tracer and NumPy do not have")
            return kernel_for(key, tuple(map(str, keywords)))
        case ["data", ["array", _] as array]:
            return Data(reader.decode(array))
        case ["placeholder", str(name), dtype, shape]:
            return Placeholder(name, reader.decode(dtype), None if shape is None else tuple(shape))
        case ["parameter", str(name)]:
            return Parameter(name)
        case ["interface", str(name), arguments]:
            structure, _ = _structure(reader.decode(arguments))
            return Interface(name, structure, wrap)
        case ["result", int(index)]:
            return Result(index)
        case [str(name), *indexes] if _BODY_COUNTS.get(name) == len(indexes):
            return Control(name, tuple(bodies[index] for index in indexes))
    raise ValueError("an op of no known kind")


def _validate(node: Node) -> None:
    op = node.op
    if isinstance(op, Kernel):
        try:
            check_pure(op, node.args)
        except TypeError:
            raise Unreadable(f"its op {op.key!r} has arguments that a pure op may not have") from None
    elif isinstance(op, Control):
        if any(len(body.parameters) != len(node.args) - (op.name == "cond") for body in op.bodies):
            raise ValueError(f"a {op.name} with the wrong number of arguments")
    elif isinstance(op, Result):
        (source,) = node.args
        if isinstance(source.op, Interface):
            count = 1
        else:
            count = len(source.op.bodies[-1].results)
        if not 0 <= op.index < count:
            raise ValueError("a result that its op does not have")
