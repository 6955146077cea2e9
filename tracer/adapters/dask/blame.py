"""From the keys of a failed task to the op that it belongs to."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ... import Origin, Report, attach
from .bags import narrowed
from .ops import Index, Op, name_in, recent, without_indices
from .shipped import Evidence, linked_to
from .stack import calls_in_dask

_MOST_SHOWN = 5  # candidates in a note
_MOST_LINES = 60  # that fit in one of its lines
_TOKEN = re.compile(r"[0-9a-f]{32}")
_TRY_EACH_STEP = "compute each step to find the first that fails."
_ADVICE_ON_JOINS = f"It failed as Dask joined the pieces of the result; {_TRY_EACH_STEP}"
_ADVICE_ON_BAGS = f"The steps of a bag run together, as its items are read; {_TRY_EACH_STEP}"
# Dask cannot check what these say of their chunks or partitions before they have run.
_TAKEN_ON_TRUST = re.compile(r"map|apply|transform|blockwise|reduction|astype|read|from_|__new__|__init__")


def blame(error: BaseException, evidence: Evidence, indexes: Sequence[Index]) -> Report | None:
    named = [key for key in evidence["keys"] if key is not None and "__dask_blockwise__" not in str(key)]
    if not named:
        return None
    ops = ops_of(named[-1], indexes)
    if not ops:
        return None
    if any(op.is_join for op in ops):
        return _blame_join(error, evidence, ops)
    # A task without a key may be another op's, pasted into this one by fusion.
    vague = evidence["may_be_fused"] or evidence["keys"][-1] is None
    in_task = list(_with_upstream(ops, vague))
    suspects = narrowed(in_task, in_task if vague else ops, evidence, error)
    label = label_of(suspects[0])
    if len(suspects) > len(ops):
        label = f"{label_of(ops[0])} or a step that ran with it"
    details = _piece(named, [*ops, *suspects], evidence)
    return report(error, suspects, label, details, column=evidence["column"], is_shown=_is_shown(evidence))


def attach_sent(error: BaseException, evidence: Evidence) -> None:
    """Gives back the reports that were made inside the task. As the innermost, they go before Dask's op."""
    if not evidence["reports"]:
        return
    for path, exception in linked_to(error):
        sent = evidence["reports"].get(path)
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


def _is_shown(evidence: Evidence) -> bool:
    return evidence["warning"] is not None


def blame_death(error: BaseException, evidence: Evidence, indexes: Sequence[Index]) -> None:
    """Of a worker with several threads. Any task that ran beside the one that Dask names may be to blame."""
    ops, every = ops_of(evidence["keys"][-1], indexes), _every_op(indexes)
    in_line = {*_with_upstream(ops, vague=True), *_with_downstream(ops, every)}
    beside = [op for op in every if op not in in_line and not op.is_join]
    if beside:
        suspects = [*_with_upstream(ops, evidence["may_be_fused"]), *beside]
        advice = "The worker ran several tasks at once; give it one thread to tell them apart."
        report(error, suspects, "a Dask task", {}, certain=False, advice=advice)
    else:
        blame(error, evidence, indexes)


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
    report(error, _every_op(indexes), "a Dask task", {}, certain=False, advice=advice)


def _blame_join(error: BaseException, evidence: Evidence, joins: list[Op]) -> Report | None:
    """No line builds the task that joins the pieces of a result. It also drains a bag that is still lazy."""
    steps = [op for op in _with_upstream(joins, vague=False) if op.is_lazy]
    steps = narrowed(steps, steps, evidence, error)
    details, is_shown = naming(evidence["file"]), _is_shown(evidence)
    if steps and evidence["is_mapping"] and steps[0].functions.issuperset((evidence["maps"] or [])[-1:]):
        return report(error, steps, label_of(steps[0]), details, is_shown=is_shown)
    others = sorted(
        (op for op in _with_upstream(joins, vague=True) if not op.is_lazy), key=_is_checked_by_dask
    )
    label, advice = "joining the pieces of a result", _ADVICE_ON_JOINS
    if steps:
        label, advice = "a step of a bag", _ADVICE_ON_BAGS
    return report(error, steps + others, label, details, certain=False, advice=advice, is_shown=is_shown)


def report(
    error: BaseException,
    suspects: Sequence[Op],
    label: str,
    details: Mapping[str, object],
    *,
    column: str | None = None,
    certain: bool = True,
    advice: str | None = None,
    is_shown: bool = False,
) -> Report | None:
    """`is_shown` says that `error` is a warning which is being shown, and was not raised."""
    if isinstance(error, TypeError | NotImplementedError):  # how a reader refuses a comparison
        suspects = [*(Op("filter", op.filters) for op in suspects if op.filters), *suspects]
    origins: list[Origin | None] = []
    labels: list[str] = []
    by_line: dict[object, str] = {}  # one call may build several ops, and the likeliest names them all
    for op in suspects:
        for origin in op.candidates(column):
            origins.append(origin)
            labels.append(by_line.setdefault(origin and origin.location(), label_of(op)))
    if not origins:
        return None
    if _overflows(origins):
        details = {**details, "all candidates": _lines_of(origins)}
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


def _overflows(origins: list[Origin | None]) -> bool:
    distinct = set()
    for origin in filter(None, {id(origin): origin for origin in origins}.values()):
        distinct.add(origin.format())
        if len(distinct) > _MOST_SHOWN:
            return True
    return False


def _lines_of(origins: list[Origin | None]) -> str:
    """A note shows only the likeliest tracebacks, so this keeps the culprit among those that it names."""
    by_file: dict[str, set[int]] = {}
    for filename, line in filter(None, (origin.location() for origin in filter(None, origins))):
        by_file.setdefault(os.path.basename(filename), set()).add(line)
    is_long = sum(map(len, by_file.values())) > _MOST_LINES
    parts = []
    for name, lines in by_file.items():
        if is_long:
            parts.append(f"{name}:{min(lines)}-{max(lines)}")
        else:
            parts.append(f"{name}:{','.join(map(str, sorted(lines)))}")
    return " ".join(parts)


def label_of(op: Op) -> str:
    return str(sys.modules["dask.utils"].key_split(op.built_as or op.name))


def naming(file: str | None) -> dict[str, object]:
    if file is None:
        return {}
    return {"file": file}


def _every_op(indexes: Sequence[Index]) -> list[Op]:
    """Last first."""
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


def _with_upstream(ops: list[Op], vague: bool) -> Iterator[Op]:
    """The ops that may have run inside the task of `ops`, nearest first."""
    seen = set(ops)
    pending = list(ops)
    for op in pending:
        yield op
        for before in op.upstream:
            if (vague or before.is_lazy) and before not in seen:
                seen.add(before)
                pending.append(before)


def _is_checked_by_dask(op: Op) -> bool:
    entries = [function for origin in filter(None, op.origins) for function in calls_in_dask(origin)[-1:]]
    return not any(map(_TAKEN_ON_TRUST.match, entries))


def _piece(keys: Sequence[Any], ops: list[Op], evidence: Evidence) -> dict[str, object]:
    details = naming(evidence["file"])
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
