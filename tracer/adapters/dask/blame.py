"""From the keys of a failed task to the op that it belongs to."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ... import Blame, Origin, Report, attach
from .._kit.columns import Event, related_places
from .bags import narrowed
from .history import history_of
from .ops import Index, Op, name_in, recent, without_indices
from .shipped import TaskFacts, linked_to
from .stack import calls_in_dask

_TOKEN = re.compile(r"[0-9a-f]{32}")
_TRY_EACH_STEP = "compute each step to find the first that fails."
_ADVICE_ON_JOINS = f"It failed as Dask joined the pieces of the result; {_TRY_EACH_STEP}"
_ADVICE_ON_BAGS = f"The steps of a bag run together, as its items are read; {_TRY_EACH_STEP}"
# Dask cannot check in advance the shapes and types that these calls declare, so they are listed first.
_UNCHECKED_CALLS = re.compile(r"map|apply|transform|blockwise|reduction|astype|read|from_|__new__|__init__")
# These frames only pass the program's call on to the function that it named.
_DISPATCHERS = ("wrapper", "__array_function__")
# The task's key is the better label after an operator, a generated method, or a call that names its tasks
# after the function that it is given.
_NAMED_BY_KEY = re.compile(
    r"[_<].*|func|method|wrapp?(ed)?|call_function|delayed|submit|map|starmap|map_blocks|blockwise|elemwise"
)


def blame(error: BaseException, facts: TaskFacts, indexes: Sequence[Index]) -> Report | None:
    named = [key for key in facts["keys"] if key is not None and "__dask_blockwise__" not in str(key)]
    if not named:
        return None
    ops = ops_of(named[-1], indexes)
    if not ops:
        return None
    if any(op.is_join for op in ops):
        return _blame_join(error, facts, ops)
    # A task without a key may be another op's, pasted into this one by fusion.
    may_be_fused = facts["may_be_fused"] or facts["keys"][-1] is None
    in_task = list(with_upstream(ops, may_be_fused))
    candidates = narrowed(in_task, in_task if may_be_fused else ops, facts, error)
    label = label_of(candidates[0])
    if len(candidates) > len(ops):
        label = f"{label_of(ops[0])} or a step that ran with it"
    details = _piece(named, [*ops, *candidates], facts)
    if _is_shown(facts):
        return report(error, candidates, label, details, column=facts["column"], is_shown=True)
    history = history_of(candidates, error)
    return report(error, candidates, label, details, column=facts["column"], history=history)


def attach_sent(error: BaseException, facts: TaskFacts) -> None:
    """Gives back the reports that were made inside the task. As the innermost, they go before Dask's op."""
    if not facts["reports"]:
        return
    for path, exception in linked_to(error):
        sent = facts["reports"].get(path)
        if sent is None or not sent["origins"]:
            continue
        origins: list[Origin | None] = list(map(Origin.from_frames, sent["origins"]))
        labels = sent.get("labels") or [sent["label"]] * len(origins)
        related = {heading: Origin.from_frames(frames) for heading, frames in sent.get("related", {}).items()}
        attach(
            exception,
            origins + [None] * sent["omitted"],
            label=sent["label"],
            labels=labels + [sent["label"]] * sent["omitted"],
            details=sent["details"],
            certain=sent["certain"],
            related=related,
        )


def _is_shown(facts: TaskFacts) -> bool:
    return facts["warning"] is not None


def blame_death(error: BaseException, facts: TaskFacts, indexes: Sequence[Index]) -> None:
    """Of a worker with several threads. Any task that ran beside the one that Dask names may be to blame."""
    ops, every = ops_of(facts["keys"][-1], indexes), _every_op(indexes)
    in_line = {*with_upstream(ops, may_be_fused=True), *_with_downstream(ops, every)}
    beside = [op for op in every if op not in in_line and not op.is_join]
    if beside:
        candidates = [*with_upstream(ops, facts["may_be_fused"]), *beside]
        advice = "The worker ran several tasks at once; give it one thread to tell them apart."
        report(error, candidates, "a Dask task", {}, certain=False, advice=advice)
    else:
        blame(error, facts, indexes)


def _with_downstream(ops: list[Op], every: list[Op]) -> set[Op]:
    readers: dict[Op, list[Op]] = {}
    for op in every:
        for before in op.upstream:
            readers.setdefault(before, []).append(op)
    found = list(ops)
    for op in found:
        found += readers.pop(op, ())
    return set(found)


def blame_any(error: BaseException, indexes: Sequence[Index]) -> None:
    """For a failure on a worker that could not say which task it was."""
    advice = "No worker said which task failed; run with scheduler='sync' to find it."
    _report_later(error, lambda: _every_op(indexes), "a Dask task", {}, advice)


def _blame_join(error: BaseException, facts: TaskFacts, joins: list[Op]) -> Report | None:
    """No line builds the task that joins the pieces of a result. It also drains a bag that is still lazy."""
    steps = [op for op in with_upstream(joins, may_be_fused=False) if op.is_lazy]
    steps = narrowed(steps, steps, facts, error)
    details, is_shown = naming(facts["file"]), _is_shown(facts)
    if steps and facts["is_mapping"] and steps[0].functions.issuperset((facts["maps"] or [])[-1:]):
        return report(error, steps, label_of(steps[0]), details, is_shown=is_shown)

    def find_ops() -> list[Op]:
        others = [op for op in with_upstream(joins, may_be_fused=True) if not op.is_lazy]
        return steps + sorted(others, key=_is_checked_by_dask)

    label, advice = "joining the pieces of a result", _ADVICE_ON_JOINS
    if steps:
        label, advice = "a step of a bag", _ADVICE_ON_BAGS
    return _report_later(error, find_ops, label, details, advice, is_shown=is_shown)


def report(
    error: BaseException,
    candidates: Sequence[Op],
    label: str,
    details: Mapping[str, object],
    *,
    column: str | None = None,
    certain: bool = True,
    advice: str | None = None,
    is_shown: bool = False,
    history: Callable[[], list[Event]] | None = None,
) -> Report | None:
    """`is_shown` says that `error` is a warning which is being shown, and was not raised."""
    origins, labels = _labelled_origins(candidates, type(error), column)
    if not origins:
        return None
    if history is not None:
        known = partial(Blame, origins, label=label, labels=labels, details=details, certain=certain)
        return attach(error, lambda: known(related=related_places(history(), origins)), label=label)
    return attach(
        error,
        origins,
        label=label,
        labels=labels,
        details=details,
        certain=certain,
        advice=advice,
        printed=is_shown,
    )


def _report_later(
    error: BaseException,
    find_ops: Callable[[], Sequence[Op]],
    label: str,
    details: Mapping[str, object],
    advice: str,
    *,
    is_shown: bool = False,
) -> Report | None:
    """For a list that may span the whole graph, and so is only made once the note is wanted."""
    kind = type(error)  # the diagnosis is stored on the error, so it must not refer to the error itself

    def diagnose() -> Blame | None:
        origins, labels = _labelled_origins(find_ops(), kind, None)
        if not origins:
            return None
        return Blame(origins, label=label, labels=labels, details=details, certain=False, advice=advice)

    return attach(error, diagnose, label=label, printed=is_shown)


def _labelled_origins(
    ops: Sequence[Op], kind: type[BaseException], column: str | None
) -> tuple[list[Origin | None], list[str]]:
    if issubclass(kind, TypeError | NotImplementedError):
        # A reader raises these to refuse a comparison that the optimiser has moved into it.
        ops = [*(Op("filter", op.filters) for op in ops if op.filters), *ops]
    origins: list[Origin | None] = []
    labels: list[str] = []
    for op in ops:
        own = op.candidates(column)
        origins += own
        labels += [label_of(op)] * len(own)
    return origins, labels


def label_of(op: Op) -> str:
    """The function that the program called, such as `std`, where the key says `moment_agg-aggregate`."""
    for origin in filter(None, op.candidates()[:1]):
        calls = [function for function in calls_in_dask(origin) if function not in _DISPATCHERS]
        if calls and not _NAMED_BY_KEY.fullmatch(calls[-1]):
            return calls[-1]
    return str(sys.modules["dask.utils"].key_split(op.built_as or op.name))


def naming(file: str | None) -> dict[str, object]:
    if file is None:
        return {}
    return {"file": file}


def _every_op(indexes: Sequence[Index]) -> list[Op]:
    """The ops of all the graphs, with the last one built first."""
    return list(dict.fromkeys(op for index in indexes for op in reversed(index.values())))


def ops_of(key: Any, indexes: Sequence[Index]) -> list[Op]:
    name = name_in(key)
    bare = without_indices(name)
    for group in (indexes, [recent]):
        for spelling in (str(key), name, bare):
            found = list(filter(None, (index.get(spelling) for index in group)))
            if found:
                return found
    # Fusion puts a prefix on a name, and an op's helper tasks share only its token.
    tokens = _TOKEN.findall(name)[-1:]
    for group in (indexes, [recent]):
        ops = [op for index in group for op in list(index.values())]
        found = [op for op in ops if bare.endswith(f"-{op.name}")]
        found = found or [op for op in ops if any(token in op.name for token in tokens)]
        if found:
            return found
    return []


def with_upstream(ops: list[Op], may_be_fused: bool) -> Iterator[Op]:
    """The ops that may have run inside the task of `ops`, nearest first."""
    seen = set(ops)
    pending = list(ops)
    for op in pending:
        yield op
        for before in op.upstream:
            if (may_be_fused or before.is_lazy) and before not in seen:
                seen.add(before)
                pending.append(before)


def _is_checked_by_dask(op: Op) -> bool:
    entries = [function for origin in filter(None, op.origins) for function in calls_in_dask(origin)[-1:]]
    return not any(map(_UNCHECKED_CALLS.match, entries))


def _piece(keys: Sequence[Any], ops: list[Op], facts: TaskFacts) -> dict[str, object]:
    details = naming(facts["file"])
    numbered = [key for key in keys if isinstance(key, tuple) and key[1:] and all(map(_is_number, key[1:]))]
    if not numbered:
        return details
    numbers = tuple(map(int, numbered[-1][1:]))
    may_suggest_another_file = bool(details) or ops[0].is_renumbered
    if not (ops[0].is_frame or any(op.is_lazy for op in ops)):
        details["chunk"] = str(numbers)
    elif len(numbers) == 1 and not may_suggest_another_file:
        details["partition"] = numbers[0]
    return details


def _is_number(part: object) -> bool:
    return hasattr(part, "__index__")
