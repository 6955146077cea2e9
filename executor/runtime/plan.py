"""From a program to instructions over numbered slots. A slot is freed at its value's last use."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..graph.nodes import Kernel
from ..passes.program import Invoke, Program, Step
from .blocks import Group
from .callers import BINARY, GENERAL, UNARY, caller_at

# The ways to run an instruction.
TWO, ONE, FUSED, ANY, CONTROL = range(5)

type Instruction = tuple[Any, str, int, Any, Any, Any, Any, int, tuple[int, ...], Step]


def _instruction(
    step: Step,
    way: int,
    *,
    caller: Callable[..., Any] | None = None,
    function: Any = None,
    a: Any,
    b: Any = None,
    out: int = 0,
    freed: tuple[int, ...] = (),
) -> Instruction:
    """A plain tuple, which the run loop unpacks faster than a named one.

    `out` is the slot of the result, and `freed` the slots to empty afterwards. The rest depends on the way:

    way       function    a                            b
    TWO, ONE  the kernel  the first argument's slot    the last argument's slot
    FUSED     the Group   the slots that may be large  how many instructions it stands for
    ANY                   all the arguments' slots
    CONTROL   the plans   all the arguments' slots     the slots that it hands over to the plans
    """
    return step.origin, step.op.name, way, caller, function, a, b, out, freed, step


@dataclass(frozen=True, eq=False)
class Plan:
    inputs: list[Step]  # go in the first slots
    slots: list[Any]  # the rest as a run starts: literals, and None
    instructions: list[Instruction]
    results: list[int]
    check: bool
    checks_inputs: bool  # among its instructions, so that nothing else need


def make_plan(program: Program, check: bool, plans: dict[tuple[Program, bool], Plan]) -> Plan:
    if (program, check) not in plans:
        plans[program, check] = _Planner(program, check, plans).plan()
    return plans[program, check]


class _Planner:
    def __init__(self, program: Program, check: bool, plans: dict[tuple[Program, bool], Plan]) -> None:
        self._program, self._check, self._plans = program, check, plans
        self._slots: list[Any] = [None] * len(program.inputs)
        self._slot_of = {step: slot for slot, step in enumerate(program.inputs)}
        self._literal_slots: dict[int, int] = {}
        self._free: list[int] = []
        self._last_user = {arg: step for step in program.steps for arg in step.args if type(arg) is Step}
        for result in program.results:
            if type(result) is Step:
                self._last_user.pop(result, None)

    def plan(self) -> Plan:
        program, start = self._program, 0
        instructions: list[Instruction] = []
        checks = self._input_checks()
        for group in program.groups:
            instructions += map(self._single, program.steps[start : group.start])
            instructions += self._fused(
                program.steps[group.start : group.stop], [] if group.start else checks
            )
            start = group.stop
        instructions += map(self._single, program.steps[start:])
        results = [self._slot(result) for result in program.results]
        return Plan(
            inputs=program.inputs,
            slots=self._slots[len(program.inputs) :],
            instructions=instructions,
            results=results,
            check=self._check,
            checks_inputs=bool(checks),
        )

    def _input_checks(self) -> list[Instruction]:
        """If the first group reads all inputs anyway, they need a pass of their own only when it gives up."""
        program = self._program
        checked = [step for step in program.inputs if self._check and step.checked]
        if not program.groups:
            return []
        first = program.groups[0]
        if first.start or not Group.vouches_for(program.steps[: first.stop], checked):
            return []
        slots = [self._slot_of[step] for step in checked]
        return [
            _instruction(step, ANY, a=(slot,), out=slot) for step, slot in zip(checked, slots, strict=True)
        ]

    def _single(self, step: Step) -> Instruction:
        operands = [self._slot(arg) for arg in step.args]
        dying = [arg for arg in step.args if type(arg) is Step and self._last_user.get(arg) is step]
        freed = [self._slot_of[arg] for arg in dict.fromkeys(dying)]
        out = self._slot_of[step] = freed.pop() if freed else self._empty_slot()
        self._free += freed

        op = step.op
        plain = type(op) is Kernel and op.key and op.function and not op.keywords
        if plain and len(operands) in (1, 2) and not (self._check and step.checked):
            assert type(op) is Kernel
            way, template = (ONE, UNARY) if len(operands) == 1 else (TWO, BINARY)
            caller = self._caller(step, template)
            return _instruction(
                step,
                way,
                caller=caller,
                function=op.function,
                a=operands[0],
                b=operands[-1],
                out=out,
                freed=tuple(freed),
            )
        if type(op) is Invoke:
            plans = [make_plan(inner, self._check and step.checked, self._plans) for inner in op.programs]
            if op.name == "cond":  # its test is kept, since a report describes it
                dying = [arg for arg in dying if arg is not step.args[0]]
            handed = [self._slot_of[arg] for arg in dying]
            return _instruction(
                step, CONTROL, function=plans, a=tuple(operands), b=handed, out=out, freed=tuple(freed)
            )
        caller = self._caller(step, GENERAL)
        return _instruction(step, ANY, caller=caller, a=tuple(operands), out=out, freed=tuple(freed))

    def _fused(self, steps: list[Step], checks: list[Instruction]) -> list[Instruction]:
        """The group, and then its steps one by one, for when it declines or fails."""
        members = set(steps)
        outside = {
            id(arg): arg for s in steps for arg in s.args if type(arg) is not Step or arg not in members
        }
        inputs = {key: self._slot(arg) for key, arg in outside.items()}
        watched = tuple([inputs[key] for key, arg in outside.items() if Group.may_be_large(arg)])
        instructions = [self._single(step) for step in steps]
        outputs = {step: self._slot_of[step] for step in steps if self._last_user.get(step) not in members}
        freed = [
            inputs[k] for k, a in outside.items() if type(a) is Step and self._last_user.get(a) in members
        ]
        group = Group(steps, inputs, outputs, freed, self._check)
        fused = _instruction(steps[0], FUSED, function=group, a=watched, b=len(checks) + len(steps))
        return [fused, *checks, *instructions]

    def _caller(self, step: Step, template: Callable[..., Any]) -> Callable[..., Any]:
        line = step.line
        if line is None and step.origin is not None:  # a loaded graph has only its origins
            line = step.origin.location()
        return caller_at(line, template)

    def _slot(self, arg: Any) -> int:
        if type(arg) is Step:
            return self._slot_of[arg]
        if id(arg) not in self._literal_slots:
            self._literal_slots[id(arg)] = len(self._slots)
            self._slots.append(arg)
        return self._literal_slots[id(arg)]

    def _empty_slot(self) -> int:
        if self._free:
            return self._free.pop()
        self._slots.append(None)
        return len(self._slots) - 1
