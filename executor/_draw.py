"""draw(): a graph as a Graphviz picture."""

from __future__ import annotations

import operator
import os
import shutil
from collections.abc import Iterator
from typing import Any

import tracer

from .graph.handle import output_nodes
from .graph.nodes import Control, Data, Interface, Node, Parameter, Placeholder, Result, reachable
from .graph.trees import Branch, Structure
from .runtime.failures import describe, failed_order

_FAILED = {"fillcolor": "#f4a6a0", "color": "#b3261e", "penwidth": "2"}
_INPUT = {"fillcolor": "#ffe3a3", "color": "#b26a00"}

type _Edges = dict[Node, list[Node]]  # to each node from those that it reads


def draw(outputs: Any, error: BaseException | None = None, *, limit: int | None = 60) -> Any:
    """A `graphviz.Digraph`, which shows itself in a notebook and has `render()`.

    Given the exception of a run, it marks the failing op and its inputs. A graph of more than `limit`
    ops is folded to those nearest that one, or else nearest the outputs.
    """
    if limit is not None and operator.index(limit) < 1:
        raise ValueError(f"the limit is at least 1, or None to draw every op, not {limit}")
    graphviz = _graphviz()
    roots, structure = output_nodes(outputs, "draw")
    nodes = [node for node in reachable(roots) if type(node.op) is not Result]
    edges = {node: list(dict.fromkeys(_sources(node))) for node in nodes}
    failed = None if error is None else _failed_node(nodes, error)
    if limit is None or len(nodes) <= limit:
        shown = nodes
    elif failed is None:
        shown = _upstream([_producer(root) for root in roots], edges, limit)
    else:
        shown = _around(failed, edges, max(limit // 3, 1))

    picture = graphviz.Digraph(
        graph_attr={"fontname": "sans-serif", "fontsize": "11", "labeljust": "l"},
        node_attr={"shape": "box", "style": "rounded,filled", "fillcolor": "white", "fontname": "sans-serif"},
    )
    picture.attr("node", fontsize="11")
    names = {node: f"op{number}" for number, node in enumerate(shown)}
    for body in dict.fromkeys(node.owner for node in shown):
        part = graphviz.Digraph(body and f"cluster_{len(picture.body)}")
        if body is not None:
            part.attr(label=_label([body.name]), style="rounded,filled", fillcolor="#eef3f8", color="#8aa4bd")
        for node in (node for node in shown if node.owner is body):
            title, style = _title(node), {}
            if node is failed:
                style = _FAILED
                if error:
                    title = str(getattr(tracer.explain(error), "label", ""))
            elif failed and node in edges[failed]:
                style = _INPUT
            part.node(names[node], _label([title, *_place(node)]), **style)
        picture.subgraph(part)
    _connect(picture, names, edges)
    for number, (root, path) in enumerate(zip(roots, _paths(structure), strict=True)):
        if _producer(root) in names:
            picture.node(f"output{number}", _label([f"output{path}"]), shape="ellipse", fillcolor="#dff0d8")
            picture.edge(names[_producer(root)], f"output{number}")
    return picture


def _graphviz() -> Any:
    try:
        import graphviz
    except ImportError:
        raise ImportError("executor.draw needs the `draw` extra: pip install graphviz") from None
    if shutil.which("dot") is None:
        raise RuntimeError(
            "executor.draw needs Graphviz's `dot` on PATH: install graphviz with your system's tools"
        )
    return graphviz


def _failed_node(nodes: list[Node], error: BaseException) -> Node:
    order = failed_order(error)
    for node in nodes:
        if node.order == order:
            return node
    raise ValueError(f"this {type(error).__name__} is not the recent failure of an op of these outputs")


def _producer(node: Node) -> Node:
    if type(node.op) is Result:
        producer: Node = node.args[0]
        return producer
    return node


def _sources(node: Node) -> Iterator[Node]:
    """Its arguments, and the results of the bodies that it runs."""
    sources = list(node.args)
    if isinstance(node.op, Control):
        for body in node.op.bodies:
            sources += body.results
    for source in sources:
        if type(source) is Node:
            yield _producer(source)


def _paths(structure: Structure) -> Iterator[str]:
    """How each output is reached in its containers."""
    if structure is None:
        yield ""
    if not isinstance(structure, Branch):
        return
    steps = [f".{field}" for field in getattr(structure.kind, "_fields", ())]
    if structure.keys is not None:
        steps = [f"[{key.value!r}]" for key in structure.keys]
    for index, child in enumerate(structure.children):
        step = steps[index] if steps else f"[{index}]"
        yield from (step + path for path in _paths(child))


def _upstream(outputs: list[Node], edges: _Edges, limit: int) -> list[Node]:
    """The outputs get a third of the room at most, so that some of what leads to them shows too."""
    found = list(dict.fromkeys(outputs))[: max(limit // 3, 1)]
    seen = set(found)
    for node in found:
        new = [source for source in edges[node] if source not in seen][: limit - len(found)]
        found += new
        seen.update(new)
    return sorted(found, key=lambda node: node.order)


def _around(centre: Node, edges: _Edges, limit: int) -> list[Node]:
    neighbours = {node: list(sources) for node, sources in edges.items()}
    for node, sources in edges.items():
        for source in sources:
            neighbours[source].append(node)
    found = [centre]
    for node in found:
        # A few for each, so that one much-used input does not fill the picture.
        near = sorted(
            set(neighbours[node]).difference(found), key=lambda other: abs(other.order - node.order)
        )
        found += near[: min(8 if node is centre else 2, limit - len(found))]
    return sorted(found, key=lambda node: node.order)


def _connect(picture: Any, names: dict[Node, str], edges: _Edges) -> None:
    arrows: dict[tuple[str, str], bool] = {}
    for node, sources in edges.items():
        for source in sources:
            if node in names or source in names:
                ends = names.get(source, "before"), names.get(node, "after")
                is_result = source.owner is not None and source.owner is not node.owner
                arrows[ends] = is_result or not (node in names and source in names)
    for (tail, head), dashed in arrows.items():
        picture.edge(tail, head, style="dashed" if dashed else "solid")
    for side in {end for ends in arrows for end in ends} & {"before", "after"}:
        picture.node(side, f"ops {side} these", shape="plaintext", style="", fontcolor="#666666")
    if len(names) < len(edges):
        picture.attr(label=f"{len(edges) - len(names):,} of {len(edges):,} ops are folded away")


def _title(node: Node) -> str:
    match node.op:
        case Placeholder() | Interface():
            return f"{type(node.op).__name__.lower()} {node.op.name}"
        case Data():
            return describe(node.op.value)
        case Parameter() if node.owner:
            return f"argument {node.owner.parameters.index(node) + 1}"
        case Parameter():
            return "argument"
        case Control(name="call"):
            return f"{node.op.bodies[0].name}(...)"
    return node.op.name


def _place(node: Node) -> list[str]:
    if isinstance(node.op, Parameter):
        return []
    origin = tracer.origin_of(node)
    location = origin and origin.location()
    if not location:
        return []
    filename, lineno = location
    return [f"{os.path.basename(filename)}:{lineno}"]


def _label(lines: list[str]) -> str:
    """Graphviz reads escapes and entities in a label, and takes one in angle brackets for HTML."""
    printable = ("".join(c if c.isprintable() else " " for c in line[:80]) for line in lines)
    escapes = {ord("\\"): "\\\\", ord("&"): "&amp;", ord("<"): "&lt;", ord(">"): "&gt;"}
    return "\\n".join(line.translate(escapes) for line in printable)
