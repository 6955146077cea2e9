"""`joblib.Parallel`. A delayed call is a plain tuple, so it is known by the addresses of what it holds.

Nothing says when a tuple dies, and holding it would keep its arguments alive. A tuple written by hand can
get the addresses of a dead one, so a match is certain only where that is ruled out.
"""

from __future__ import annotations

import dis
from collections.abc import Iterable
from concurrent.futures import BrokenExecutor
from itertools import count
from types import CodeType, FrameType, GeneratorType
from typing import Any, NamedTuple

from .. import Adapter, BoundedTable, Origin, Probe, Resumes, WeakTable, attach, capture, set_origin
from ._kit.items import which_item
from ._kit.jobs import name_of

_MOST_CALLS = 1 << 16
_MOST_HELD_VALUES = 16
_LONGEST_HELD_TEXT = 256


class _Delayed(NamedTuple):
    """What is known of one call that `delayed` made."""

    origin: Origin
    held: object  # its args or its keywords, or None: while that lives, no other call has the same key
    caller: CodeType
    offset: int


class _Batch(NamedTuple):
    calls: list[_Delayed | None]
    label: str
    generator: CodeType | None  # that gave Parallel these calls
    start: int  # the index of its first call among all that Parallel was given
    number: int = 0  # in the order of dispatch


_calls: BoundedTable[tuple[int, ...], _Delayed] = BoundedTable(_MOST_CALLS)
_batches: WeakTable[_Batch] = WeakTable()  # by the batch's callback
_numbers = count()
_generators: WeakTable[CodeType | None] = WeakTable()  # by the Parallel


def _key(function: object, args: tuple[object, ...], keywords: dict[str, object]) -> tuple[int, ...]:
    contents = (*args, *keywords, *keywords.values())
    return id(function), id(args), id(keywords), hash(tuple(map(id, contents)))


def _look_up(call: Any) -> _Delayed | None:
    if type(call) is not tuple or [type(part) for part in call[1:]] != [tuple, dict]:
        return None  # as when the program forgot `delayed`
    return _calls.get(_key(*call))


def _call_delayed(frame: FrameType, call: tuple[Any, ...]) -> None:
    function, args, keywords = call
    caller = frame.f_back or frame
    held = _part_to_hold(args, keywords)
    _calls[_key(function, args, keywords)] = _Delayed(capture(), held, caller.f_code, caller.f_lasti)


def _part_to_hold(args: tuple[object, ...], keywords: dict[str, object]) -> object:
    """One that keeps nothing alive whose end the program could notice."""
    if len(keywords) <= _MOST_HELD_VALUES and _are_small(keywords.values()):
        return keywords
    if 0 < len(args) <= _MOST_HELD_VALUES and _are_small(args):  # all calls share the empty tuple
        return args
    return None


def _are_small(values: Iterable[Any]) -> bool:
    for value in values:
        kind = type(value)
        if kind is str or kind is bytes:
            is_small = len(value) <= _LONGEST_HELD_TEXT
        elif kind is int:
            is_small = value.bit_length() <= 64
        else:
            is_small = value is None or kind is bool or kind is float
        if not is_small:
            return False
    return True


def _run_started(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    parallel = variables["self"]
    set_origin(parallel, capture())
    iterator = parallel._original_iterator
    if iterator is None:  # with pre_dispatch="all"
        iterator = variables["iterator"]
    _generators[parallel] = _code_of_generator(iterator)


def _code_of_generator(iterable: object) -> CodeType | None:
    if type(iterable) is GeneratorType:
        return iterable.gi_code
    return None


def _batch_dispatched(frame: FrameType, _: None) -> None:
    dispatcher = frame.f_back
    if dispatcher is None or dispatcher.f_code.co_name != "_dispatch":
        return  # this callback only carries the error of a failing iterable
    items = dispatcher.f_locals["batch"].items
    calls = [_look_up(item) for item in items]
    if not any(calls):
        return
    label = "a delayed call"
    if all(calls):
        names = {name_of(function) for function, _, _ in items}
        if len(names) == 1:
            label = f"the delayed call {names.pop()}"
    variables = frame.f_locals
    parallel = variables["parallel"]
    start = parallel.n_dispatched_tasks - len(items)
    _batches[variables["self"]] = _Batch(calls, label, _generators.get(parallel), start, next(_numbers))


def _batch_ended(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    outcome, batch = variables["outcome"], _batches.get(variables["self"])
    if batch is None or outcome["status"] != frame.f_globals["TASK_ERROR"]:
        return
    error, parallel = outcome["result"], variables["self"].parallel
    is_late = frame.f_back is not None and frame.f_back.f_code.co_name == "get_status"
    # Both errors go to whichever batch comes to hand.
    if isinstance(error, BrokenExecutor) or (is_late and not parallel.return_ordered):
        _blame_unfinished(error, parallel, batch, frame.f_globals["TASK_DONE"])
    else:
        _blame(error, batch, parallel)


def _blame_unfinished(error: BaseException, parallel: Any, at_hand: _Batch, done: str) -> None:
    jobs = [*parallel._jobs.copy(), *getattr(parallel, "_jobs_set", set()).copy()]
    batches = filter(None, (_batches.get(job) for job in jobs if job.status != done))
    origins, labels = [], []
    for _, batch in sorted({batch.number: batch for batch in (at_hand, *batches)}.items()):
        origins += [call and _as_a_comprehension(call.origin) for call in batch.calls]
        labels += [batch.label] * len(batch.calls)
    attach(error, origins, label="an unfinished call", labels=labels, certain=False, is_job=True)


def _sequential_run_failed(frame: FrameType, error: BaseException) -> None:
    variables = frame.f_locals
    parallel = variables["self"]
    if parallel.n_dispatched_tasks <= parallel.n_completed_tasks:
        return  # it was the iterable that failed
    call = _look_up((variables["func"], variables["args"], variables["kwargs"]))
    if call is not None:
        label = f"the delayed call {name_of(variables['func'])}"
        generator = _code_of_generator(variables["iterable"])
        _blame(error, _Batch([call], label, generator, parallel.n_dispatched_tasks - 1), parallel)


def _blame(error: BaseException, batch: _Batch, parallel: Any) -> None:
    total = getattr(parallel, "n_tasks", None)  # None for a generator
    details = {"Parallel": which_item(batch.start, len(batch.calls), total)}
    origins = [None if call is None else _as_a_comprehension(call.origin) for call in batch.calls]
    yielded = _offsets_of_only_yielded_call(batch.generator)
    for call in filter(None, batch.calls):
        is_yielded = call.caller is batch.generator and call.offset in yielded
        if call.held is None and not is_yielded:
            details["why not certain"] = "a call tuple that was written by hand could look the same"
            attach(error, origins, label=batch.label, details=details, certain=False, is_job=True)
            return
    attach(error, origins, label=batch.label, details=details, is_job=True)


def _as_a_comprehension(origin: Origin) -> Origin:
    """Eagerly, `Parallel()(delayed(f)(x) for x in xs)` is `[f(x) for x in xs]`, which is one frame."""
    if "<genexpr>" not in [function for _, function in origin.calls()[:3]]:
        return origin
    frames = origin.to_dicts()
    if len(frames) < 2 or frames[-1].get("name") != "<genexpr>":
        return origin
    *outer, caller, generator = frames
    if (caller.get("filename"), caller.get("lineno")) != (generator["filename"], generator["lineno"]):
        return origin
    return Origin.from_frames([*outer, generator | {"name": caller["name"]}])


def _offsets_of_only_yielded_call(generator: CodeType | None) -> range:
    """If all that a generator yields is the result of one call, as in `(delayed(f)(x) for x in xs)`."""
    if generator is None:
        return range(0)
    instructions = list(dis.get_instructions(generator))
    yields = [index for index, each in enumerate(instructions) if each.opname == "YIELD_VALUE"]
    if len(yields) != 1:
        return range(0)
    before, only_yield = instructions[yields[0] - 1], instructions[yields[0]]
    if only_yield.is_jump_target:
        return range(0)  # a conditional expression
    return range(before.offset, only_yield.offset)


ADAPTER = Adapter(
    "joblib",
    [
        Probe("joblib.parallel:delayed.<locals>.delayed_function", on_return=_call_delayed),
        Probe("joblib.parallel:Parallel._get_outputs", on_start=_run_started, reads="self, iterator"),
        # After the first few calls, a thread of the pool drives the program's generator.
        Probe("joblib.parallel:Parallel.dispatch_next", handoff=Resumes("self", None)),
        Probe(
            "joblib.parallel:BatchCompletionCallBack.__init__",
            on_return=_batch_dispatched,
            reads="self, parallel",
        ),
        Probe(
            "joblib.parallel:BatchCompletionCallBack._register_outcome",
            on_start=_batch_ended,
            reads="self, outcome",
        ),
        Probe(
            "joblib.parallel:Parallel._get_sequential_output",
            on_raise=_sequential_run_failed,
            reads="self, iterable, func, args, kwargs",
        ),
    ],
    packages="joblib",
    oldest="1.4",
    relies_on=[
        "joblib.parallel:BatchedCalls.items",
        "joblib.parallel:Parallel._dispatch(batch)",
        "joblib.parallel:BatchCompletionCallBack.get_status()",
        "joblib.parallel:Parallel._jobs",
        "joblib.parallel:Parallel._original_iterator",
        "joblib.parallel:Parallel.n_completed_tasks",
        "joblib.parallel:Parallel.n_dispatched_tasks",
        "joblib.parallel:TASK_DONE",
        "joblib.parallel:TASK_ERROR",
    ],
)
