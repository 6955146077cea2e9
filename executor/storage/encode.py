"""From a graph to tables of plain data. Each distinct frame, origin, literal and site is stored once.

Rows refer to each other by index. A reference `n` is node `n` if `n >= 0`, and otherwise literal `-1 - n`.
A row of each table is:

    nodes       [site, reference, ...]: an op and its arguments, in the order of building
    sites       [op, origin or null, body or null, checked], shared by the nodes that one line builds
    bodies      [name, parameter nodes, result references, origin of its first call or null or absent]
    literals    a literal
    arrays      [dtype description as a literal, shape, axes from outermost to innermost]
    origins     a list of frames, outermost first; in a body it starts at the body
    frames      [file, line, function, last line, column, last column, source], or a remark as a string
    files       a path
    outputs     a node

`structure` is one literal: the containers of the outputs, with ["hole"] in the place of each. An op is:

    ["kernel", key, keywords]       a pure op; the keywords name its last arguments
    ["data", ["array", index]]      an array that was given to `asarray`
    ["placeholder", name, dtype or null, shape or null]
    ["parameter", name of the body]
    ["call", body], ["cond", true body, false body], ["while_loop", test, body]
    ["interface", name, (args, kwargs) as a literal with holes]
    ["result", index]               one result of an op in the two lines above
"""

from __future__ import annotations

import json
import os
from itertools import repeat
from typing import Any

import tracer

from ..graph.handle import output_nodes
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
    reachable,
)
from ..graph.trees import unflatten
from .literals import Hole, Writer

FRAME_FIELDS = ("lineno", "name", "end_lineno", "colno", "end_colno", "source")


def encode(
    outputs: Any, *, origins: bool, root: str | os.PathLike[str] | None
) -> tuple[dict[str, Any], list[memoryview]]:
    roots, structure = output_nodes(outputs, "save")
    encoder = _Encoder(origins, root)
    nodes = [encoder.node(node) for node in reachable(roots)]
    graph = {
        "nodes": nodes,
        "bodies": [encoder.body(body) for body in encoder.bodies],
        "outputs": [encoder.reference(root) for root in roots],
        "structure": encoder.writer.encode(unflatten(structure, repeat(Hole))),
        "arrays": encoder.writer.table,
    }
    return graph | {name: table.rows for name, table in encoder.tables.items()}, encoder.writer.arrays


class _Table:
    def __init__(self) -> None:
        self.rows: list[Any] = []
        self._indexes: dict[str, int] = {}

    def index(self, row: Any) -> int:
        index = self._indexes.setdefault(json.dumps(row), len(self.rows))
        if index == len(self.rows):
            self.rows.append(row)
        return index


class _Encoder:
    def __init__(self, origins: bool, root: str | os.PathLike[str] | None) -> None:
        self._with_origins, self._root = origins, root
        self.writer = Writer()
        self.tables = {name: _Table() for name in ("sites", "literals", "origins", "frames", "files")}
        self.bodies: dict[Body, int] = {}
        self._nodes: dict[Node, int] = {}
        # By the ids of objects that the graph keeps alive.
        self._sites: dict[tuple[int, int, object], int] = {}
        self._literals: dict[int, int] = {}

    def node(self, node: Node) -> list[int]:
        try:
            row = [self._site(node), *map(self.reference, node.args)]
        except TypeError as reason:
            error = TypeError(f"cannot save {node.op.name}: {reason}")
            tracer.attach(error, node.__tracer_origin__, label=node.op.name)
            raise error from None
        self._nodes[node] = len(self._nodes)
        return row

    def body(self, body: Body) -> list[Any]:
        parameters = [self._nodes[node] for node in body.parameters if node in self._nodes]
        results = [self.reference(r) for r in body.results if type(r) is not Node or r in self._nodes]
        return [body.name, parameters, results, self._origin_index(body.base or body.saved_base)]

    def reference(self, arg: Any) -> int:
        """The index of a node, or -1 minus the index of a literal."""
        if type(arg) is Node:
            return self._nodes[arg]
        if id(arg) not in self._literals:
            self._literals[id(arg)] = ~self.tables["literals"].index(self.writer.encode(arg))
        return self._literals[id(arg)]

    def _site(self, node: Node) -> int:
        """All that the nodes from one line of a loop share, so that an origin adds nothing to each."""
        key = id(node.op), id(node.__tracer_origin__), node.scope
        if key not in self._sites:
            body = node.owner and self._body_index(node.owner)
            row = [self._op(node.op), self._origin(node), body, node.scope.checked]
            self._sites[key] = self.tables["sites"].index(row)
        return self._sites[key]

    def _body_index(self, body: Body) -> int:
        return self.bodies.setdefault(body, len(self.bodies))

    def _op(self, op: Op) -> list[Any]:
        match op:
            case Kernel(key=str(key)):
                return ["kernel", key, op.keywords]
            case Data():
                return ["data", self.writer.encode(op.value)]
            case Placeholder():
                return ["placeholder", op.name, self.writer.encode(op.dtype), op.shape]
            case Parameter():
                return ["parameter", op.name]
            case Control():
                return [op.name, *map(self._body_index, op.bodies)]
            case Interface():
                return ["interface", op.name, self.writer.encode(unflatten(op.structure, repeat(Hole)))]
            case Result():
                return ["result", op.index]
        raise TypeError(
            "it is a Python kernel or a reader, and a file holds no code; "
            "use a placeholder or an executor.interface in its place"
        )

    def _origin(self, node: Node) -> int | None:
        origin = node.__tracer_origin__
        if origin is not None and node.owner is not None and node.owner.base is not None:
            origin = origin.relative_to(node.owner.base)
        return self._origin_index(origin)

    def _origin_index(self, origin: tracer.Origin | None) -> int | None:
        if origin is None or not self._with_origins:
            return None
        return self.tables["origins"].index([self._frame(entry) for entry in origin.to_dicts()])

    def _frame(self, entry: dict[str, Any]) -> int:
        if "remark" in entry:
            return self.tables["frames"].index(entry["remark"])
        filename = entry["filename"]
        if self._root is not None and os.path.isabs(filename):
            filename = os.path.relpath(filename, self._root)
        row = [self.tables["files"].index(filename), *(entry[field] for field in FRAME_FIELDS)]
        return self.tables["frames"].index(row)
