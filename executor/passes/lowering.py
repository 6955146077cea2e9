"""From a graph of nodes to a program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, NoReturn

import numpy as np

import tracer

from ..graph.bodies import RUNAWAY_DEPTH, build_body, recursion_error
from ..graph.handle import is_array
from ..graph.nodes import (
    Body,
    Control,
    Data,
    Interface,
    Kernel,
    Node,
    Parameter,
    Placeholder,
    Scope,
    current_scope,
)
from ..graph.trees import unflatten
from ..numpy_ops.operands import operand
from .exposure import memory_owner
from .program import Invoke, Program, Step

_ARGUMENT = Parameter("argument")


class _LoweredBody(NamedTuple):
    program: Program
    closure: list[Node]  # the outer nodes that it uses, which are its last inputs


class Lowering:
    """One run's view of a graph: `callees` are the functions that its feed gives for interfaces."""

    def __init__(self, callees: Mapping[str, Any]) -> None:
        self.callees = callees
        self.feedable: dict[str, tracer.Origin | None] = {}  # each name that the feed may hold
        self.body_memory: set[int] = set()  # the owners of bodies' ndarrays, which an output may be a view of
        self._bodies: dict[tuple[Body, bool], _LoweredBody | None] = {}
        self._callee_bodies: dict[object, Body] = {}

    def program(self, outputs: list[Node]) -> Program:
        try:
            return _Level(self, None, None).program(outputs)
        except RecursionError as error:
            unfinished = [body for (body, _), lowered in self._bodies.items() if lowered is None]
            if len(unfinished) > RUNAWAY_DEPTH:
                raise recursion_error(unfinished[RUNAWAY_DEPTH].name) from error
            raise

    def body(self, body: Body, site: tracer.Origin | None) -> _LoweredBody:
        key = body, site is None
        if key not in self._bodies:
            self._bodies[key] = None
            level = _Level(self, body, site)
            self._bodies[key] = _LoweredBody(level.program(body.results), level.outer)
        lowered = self._bodies[key]
        if lowered is None:
            raise recursion_error(body.name)
        return lowered

    def bodies_of(self, op: Control | Interface, site: tracer.Origin | None) -> tuple[Body, ...]:
        if isinstance(op, Control):
            return op.bodies
        if op.name not in self.callees:
            return ()
        key = op.name, op.structure
        if key not in self._callee_bodies:
            try:
                self._callee_bodies[key] = _build_callee(op, self.callees[op.name])
            except Exception as error:
                tracer.attach(error, site, label=f"interface {op.name!r}")
                raise
        return (self._callee_bodies[key],)


class _Level:
    """The top of the graph, or one body. Never recurses along a chain of ops."""

    def __init__(self, lowering: Lowering, body: Body | None, site: tracer.Origin | None) -> None:
        self._lowering, self._body = lowering, body
        self._site = site  # the whole origin of one call of this body
        self._program = Program([], [], [])
        self._lowered: dict[Node, Step] = {}
        self._relative: dict[int, tracer.Origin] = {}
        self.outer: list[Node] = []
        if body is not None:
            for parameter in body.parameters:
                self._add_input(parameter, Step(_ARGUMENT, (), None, False))

    def program(self, results: list[Any]) -> Program:
        self._lower_all(results)
        self._program.results = list(self._operands(results))
        return self._program

    def _lower_all(self, roots: Iterable[Any]) -> None:
        needed: set[Node] = set()
        pending = list(roots)
        while pending:
            node = pending.pop()
            if type(node) is Node and node not in needed and node not in self._lowered:
                needed.add(node)
                if self._body is None or node.owner is self._body:
                    pending += node.args
                    if type(node.op) is not Kernel:
                        pending += [outer for body in self._lowered_bodies(node) for outer in body.closure]
        for node in sorted(needed, key=attrgetter("order")):
            if node not in self._lowered:
                self._lower(node)

    def _lower(self, node: Node) -> None:
        op = node.op
        if self._body is not None and node.owner is not self._body:
            self.outer.append(node)
            return self._add_input(node, Step(_ARGUMENT, (), None, False))
        step = Step(
            op, self._operands(node.args), self._origin(node), node.scope.checked, node.order, node.line
        )
        if self._body is not None and not (type(op) is Kernel and op.fresh):
            for value in (op.value,) if type(op) is Data else node.args:
                if isinstance(value, np.ndarray):
                    self._lowering.body_memory.add(memory_owner(value))
        if type(op) is not Kernel:
            if isinstance(op, Placeholder | Interface):
                self._lowering.feedable.setdefault(op.name, node.__tracer_origin__)
            # In a body, data is a step, so that it is checked and blamed as part of each call.
            if isinstance(op, Placeholder | Data) and self._body is None:
                return self._add_input(node, step)
            if isinstance(op, Parameter):
                _refuse_leak(op.name, step.origin)
            if isinstance(op, Control | Interface):
                self._link(node, step)
        self._program.steps.append(step)
        self._lowered[node] = step

    def _link(self, node: Node, step: Step) -> None:
        """Makes the step invoke its programs, and passes them what they close over."""
        lowered = self._lowered_bodies(node)
        if not lowered:
            step.op = Kernel(f"interface {node.op.name!r}", partial(_refuse_missing_callee, node.op.name))
            return
        outer = list(dict.fromkeys(outer for body in lowered for outer in body.closure))
        self._lower_all(outer)  # a callee may close over arrays that were built after its interface call
        programs = []
        for program, closure in lowered:
            if closure == outer:
                programs.append(program)
                continue
            split = len(program.inputs) - len(closure)
            used = dict(zip(closure, program.inputs[split:], strict=True))
            extra = [used.get(node) or Step(_ARGUMENT, (), None, False) for node in outer]
            inputs = program.inputs[:split] + extra
            programs.append(Program(inputs, program.steps, program.results))
        step.op = Invoke("interface" if isinstance(node.op, Interface) else node.op.name, tuple(programs))
        step.args += self._operands(outer)

    def _lowered_bodies(self, node: Node) -> list[_LoweredBody]:
        if not isinstance(node.op, Control | Interface):
            return []
        origin = self._origin(node)
        site = origin and origin.continuing(self._site)
        return [self._lowering.body(body, site) for body in self._lowering.bodies_of(node.op, site)]

    def _origin(self, node: Node) -> tracer.Origin | None:
        if self._body is not None and self._site is None:
            return None  # without the call site's, the frames inside a body are no whole traceback
        origin = node.__tracer_origin__
        if origin is not None and self._body is None and node.owner is not None:
            return origin.continuing(node.owner.saved_base)  # it is used outside its body
        if origin is None or self._body is None or self._body.base is None:
            return origin
        if id(origin) not in self._relative:
            self._relative[id(origin)] = origin.relative_to(self._body.base)
        return self._relative[id(origin)]

    def _add_input(self, node: Node, step: Step) -> None:
        self._program.inputs.append(step)
        self._lowered[node] = step

    def _operands(self, args: Iterable[Any]) -> tuple[Any, ...]:
        lowered = self._lowered
        return tuple([lowered[arg] if type(arg) is Node else arg for arg in args])


def _build_callee(interface: Interface, callee: Callable[..., Any]) -> Body:
    """An interface call was built before its callee was known, so all results are packed into one."""
    body, structure = build_body(callee, interface.structure, is_array, interface.wrap)
    token = current_scope.set(Scope(body))
    try:
        results = (interface.wrap(result) if type(result) is Node else result for result in body.results)
        body.results = [operand(unflatten(structure, results))]
    finally:
        current_scope.reset(token)
    return body


def _refuse_leak(name: str, origin: tracer.Origin | None) -> NoReturn:
    error = ValueError(
        f"an array from inside the graph function {name} is used outside it, where it has "
        "no value; return it from the function, or look at it with executor.apply"
    )
    tracer.attach(error, origin, label=f"argument of {name}")
    raise error


def _refuse_missing_callee(name: str, *args: object) -> NoReturn:
    raise ValueError(f"the feed has no function for the interface {name!r}; pass feed={{{name!r}: function}}")
