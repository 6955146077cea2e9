"""Follows each NaN and infinity from the op that made it. Only results that are not finite come here."""

from __future__ import annotations

import cmath
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from ... import WeakTable
from .._kit import raise_if_interruption
from . import refills
from .nan_sources import DATA, Source, found_in, from_a_worker
from .nan_values import INFINITY, NAN, TESTS, Op, is_finite, tensors_in, values_of

type Sources = dict[str, list[Source]]  # by the kind of value

_MOST_SOURCES = 64  # for each storage, or a running total would gain one with every bad batch
_NUMBER_TESTS = {NAN: cmath.isnan, INFINITY: cmath.isinf}

# By storage, so that views share an entry. It counts only while the values are still not finite.
_known: WeakTable[Sources] = WeakTable()


class KernelCall(NamedTuple):
    op: Op
    args: Sequence[Any]
    kwargs: dict[str, Any]
    before: dict[int, Any]  # by the id of each tensor that it overwrote: a copy, or None if it was finite


class _Input(NamedTuple):
    tensor: Any
    values: Any  # as the op read them


def sources_of(tensor: Any, kind: str, reader: str) -> list[Source]:
    sources = (_known.get(tensor.untyped_storage()) or {}).get(kind, [])
    if sources and not refills.has_changed(tensor):
        return sources
    # After a refill the values may be NumPy's own, even if they are in the same places.
    return _merged([found_in(tensor, reader), *sources])


def worst_in(values: Any) -> str:
    return NAN if values.isnan().any() else INFINITY


def clear(target: Any) -> None:
    """After a finite write. Later values from outside must not be taken for the old ones."""
    values = values_of(target) if len(_known) else None
    if values is not None and values.untyped_storage() in _known and is_finite(_whole(values)):
        _known[values.untyped_storage()] = {}


def follow(call: KernelCall, results: Sequence[Any]) -> list[Sources]:
    """Records the sources of each result. All are found first, since one result may be another's input."""
    found = [_sources_in(call, result) for result in results]
    for result, sources in zip(results, found, strict=True):
        values = values_of(result)
        if id(result) in call.before or call.op.written:
            sources = _with_the_rest(values, sources, call.op.name)
        _known[values.untyped_storage()] = sources
        # Whatever NumPy puts in an array that `from_numpy` wraps is still that line's data.
        if not call.op.is_data or values.untyped_storage().resizable():
            fills_the_storage = values.is_contiguous() and values.nbytes == values.untyped_storage().nbytes()
            refills.watch(values, is_rewritten=bool(call.op.written) and fills_the_storage)
    return found


def follow_statistics(call: KernelCall, of_results: list[Sources]) -> None:
    """They keep what earlier batches left in them, and gain what this one holds or overflows to."""
    statistics = [each for each in call.op.statistics(call.args) if not is_finite(each)]
    if not statistics:
        return
    batch = _non_finite_inputs(call, [call.args[0]])
    new = [
        each for kind in TESTS for each in _sources_of_all(_holding(kind, batch, None), kind, call.op.name)
    ]
    if not new:
        new = [each for sources in of_results for kind in sources for each in sources[kind]]
    is_clean = call.args[0].isfinite().transpose(0, 1).flatten(1).all(1)  # for each channel
    for statistic in statistics:
        known = _known.get(statistic.untyped_storage()) or {}
        sources = {}
        for kind, test in TESTS.items():
            was_there = (test(statistic) & is_clean).any()
            old = sources_of(statistic, kind, call.op.name) if was_there else known.get(kind, [])
            sources[kind] = _merged([*old, *new])
        _known[statistic.untyped_storage()] = sources
        refills.watch(statistic)


def follow_call(label: str, given: Iterable[Any], made: Iterable[Any]) -> None:
    """For a call whose kernels may not all have been seen. `made` has its results that are not finite."""
    results = [values_of(each) for each in made]
    inputs = [_Input(each, values_of(each)) for each in given if results and not is_finite(each)]
    for values in results:
        sources = dict(_known.get(values.untyped_storage()) or {})
        masks = {kind: test(values) for kind, test in TESTS.items()}
        maker = _new_source(label, masks)
        for kind, mask in masks.items():
            seen = sources.get(kind, [])
            if not mask.any() or (seen and not any(source.was_found for source in seen)):
                continue
            sources[kind] = _sources_of_all(_holding(kind, inputs, None), kind, label) or [maker]
            if kind == NAN:
                maker.infinities = _sources_of_all(_holding(INFINITY, inputs, None), INFINITY, label)
        _known[values.untyped_storage()] = sources
        refills.watch(values)


def arrived_from_a_worker(values: Any) -> None:
    source = from_a_worker()
    _known[values.untyped_storage()] = {kind: [source] for kind in TESTS}


def _sources_in(call: KernelCall, result: Any) -> Sources:
    op, values = call.op, values_of(result)
    operands = [] if op.is_data else _operands_for(call, result)
    inputs = _non_finite_inputs(call, operands)
    storage = values.untyped_storage()
    if not op.written and any(values_of(each.tensor).untyped_storage() is storage for each in inputs):
        return _known.get(storage) or {}  # a view, though its schema does not say so
    is_elementwise = (op.is_elementwise or op.name.startswith("_foreach_")) and all(
        _broadcasts(each.values.shape, values.shape) for each in inputs
    )
    maker, sources = None, {}
    masks = {kind: test(values) for kind, test in TESTS.items()}
    for kind, mask in masks.items():
        if not mask.any():
            continue
        carriers = _holding(kind, inputs, mask if is_elementwise else None)
        passed = _sources_of_all(carriers, kind, op.name)
        new = mask if is_elementwise else None
        for carrier in carriers if is_elementwise else ():
            new = new & ~TESTS[kind](carrier.values)
        infinities = []
        if kind == NAN:
            infinities = _sources_of_all(_holding(INFINITY, inputs, new), INFINITY, op.name)
        if not passed:
            makes = True
        elif infinities and _keys(infinities) <= _keys(_with_their_infinities(passed)):
            makes = False  # one overflow goes on making NaNs, and the first is enough
        elif new is not None:
            makes = bool(new.any())
        else:
            makes = _makes_its_own(call, kind, mask, carriers, guess=bool(infinities))
        if makes:
            maker = maker or _new_source(DATA if op.is_data else op.name, masks)
            maker.infinities = maker.infinities or infinities
            maker.is_given = maker.is_given or op.is_data or _has_a_constant(operands, kind)
            passed = _merged([*passed, maker])
        sources[kind] = passed
    return sources


def _new_source(op: str, masks: dict[str, Any]) -> Source:
    source = Source(op)
    source.counts = {kind: int(mask.sum()) for kind, mask in masks.items()}
    return source


def _operands_for(call: KernelCall, result: Any) -> list[Any]:
    """An op on lists, as an optimiser uses, is one op for each position."""
    operands = call.op.operands(call.args, call.kwargs)
    if not call.op.works_on_lists:
        return operands
    for given in call.args:
        for index, item in enumerate(given if isinstance(given, list) else ()):
            if item is result:
                return [each[index : index + 1] if isinstance(each, list) else each for each in operands]
    return operands


def _non_finite_inputs(call: KernelCall, operands: list[Any]) -> list[_Input]:
    inputs = []
    for tensor in tensors_in(operands):
        if id(tensor) in call.before:
            if call.before[id(tensor)] is not None:
                inputs.append(_Input(tensor, call.before[id(tensor)]))
        elif not is_finite(tensor):
            inputs.append(_Input(tensor, values_of(tensor)))
    return inputs


def _broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    return len(shape) <= len(to) and all(a in (1, b) for a, b in zip(shape[::-1], to[::-1], strict=False))


def _holding(kind: str, inputs: list[_Input], where: Any) -> list[_Input]:
    holding = []
    for each in inputs:
        mask = TESTS[kind](each.values)
        if where is not None:
            mask = mask.to(where.device) & where
        if mask.any():
            holding.append(each)
    return holding


def _sources_of_all(inputs: list[_Input], kind: str, reader: str) -> list[Source]:
    sources = []
    for each in inputs:
        values = values_of(each.tensor)
        for source in sources_of(values, kind, reader):
            if source.is_given or (source.was_found and not source.uncertainty):
                source.note_reader(values)
            sources.append(source)
    return _merged(sources)


def _makes_its_own(call: KernelCall, kind: str, mask: Any, carriers: list[_Input], guess: bool) -> bool:
    """Would it without those it was given? They may be harmless ones, which a guard drops later."""
    if all(TESTS[kind](each.values).all() for each in carriers):
        return False
    if not guess and mask.sum() == sum(int(TESTS[kind](each.values).sum()) for each in carriers):
        return False  # it only moved them
    if not call.op.can_run_again or (call.op.is_random and not mask.is_cpu):
        return guess

    def cleaned(value: Any) -> Any:
        if isinstance(value, list):
            return [cleaned(item) for item in value]
        if any(value is each.tensor for each in carriers) and not value.is_sparse:
            return value.masked_fill(TESTS[kind](value), 1)
        return value

    try:
        with torch.random.fork_rng(devices=[], enabled=call.op.is_random):
            again = call.op.run(*map(cleaned, call.args), **{k: cleaned(v) for k, v in call.kwargs.items()})
    except RuntimeError as error:
        raise_if_interruption(error)
        return True
    results = [values_of(result) for result in tensors_in([again])]
    return any(values is not None and TESTS[kind](values).any() for values in results)


def _has_a_constant(operands: list[Any], kind: str) -> bool:
    return any(type(value) is float and _NUMBER_TESTS[kind](value) for value in operands)


def _with_the_rest(written: Any, sources: Sources, op: str) -> Sources:
    """A write into a part of a tensor leaves what the other parts held."""
    whole = _whole(written)
    if whole.numel() == written.numel():
        return sources
    every = dict(sources)
    for kind, test in TESTS.items():
        if test(whole).sum() > test(written).sum():
            every[kind] = _merged([*sources_of(written, kind, op), *sources.get(kind, ())])
    return every


def _whole(values: Any) -> Any:
    return values.new_empty(0).set_(values.untyped_storage())


def _with_their_infinities(sources: list[Source]) -> list[Source]:
    return [*sources, *(infinity for source in sources for infinity in source.infinities)]


def _keys(sources: Iterable[Source]) -> set[object]:
    return {source.key for source in sources}


def _merged(sources: Iterable[Source]) -> list[Source]:
    distinct: dict[object, Source] = {}
    for source in sources:
        distinct.setdefault(source.key, source)
    return list(distinct.values())[:_MOST_SOURCES]
