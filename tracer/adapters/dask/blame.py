"""From the keys of a failed task to the op that it belongs to."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from dask.utils import key_split

import tracer

from .ops import Index, Op, recent
from .worker import Evidence

_TOKEN = re.compile(r"[0-9a-f]{32}")
_BLOCKWISE_SUFFIX = re.compile(r"(_(\.\d+|[A-Z]\d*)?)+$")
_MOST_UPSTREAM = 64


def blame(error: BaseException, evidence: Evidence, indexes: Sequence[Index]) -> None:
    """`evidence` has the tasks that were running, outermost first."""
    named = [key for key in evidence["keys"] if key is not None and "__dask_blockwise__" not in str(key)]
    ops = _ops_of(named[-1], indexes) if named else []
    if not ops:
        if named and str(named[-1]).startswith("finalize-"):  # which drains a bag that is still lazy
            lazy = [op for index in indexes for op in reversed(index.values()) if op.is_lazy]
            _suspect(error, _ranked(lazy, evidence["functions"]), "a step of a bag")
        return
    # A task without a key may be another op's, pasted into this one by fusion.
    vague = evidence["may_be_fused"] or evidence["keys"][-1] is None
    suspects = _ranked(list(_with_upstream(ops, vague)), evidence["functions"])
    label = (
        key_split(ops[0].name)
        if len(suspects) == len(ops)
        else f"{key_split(ops[0].name)} or a step before it"
    )
    origins = [origin for op in suspects for origin in op.candidates()]
    tracer.attach(error, origins, label=label, details=_piece(named, ops[0]))


def blame_any(error: BaseException, indexes: Sequence[Index]) -> None:
    """For a failure on a worker that could not say which task it was."""
    ops = [op for index in indexes for op in reversed(index.values())]
    _suspect(error, ops, "a Dask task", {"why": "no worker said which task; try scheduler='sync'"})


def _suspect(error: BaseException, ops: list[Op], label: str, details: dict[str, str] | None = None) -> None:
    if ops:
        origins = [origin for op in ops for origin in op.candidates()]
        tracer.attach(error, origins, label=label, details=details, certain=False)


def _ops_of(key: Any, indexes: Sequence[Index]) -> list[Op]:
    name = str(key[0] if isinstance(key, tuple) and key else key)
    bare = _BLOCKWISE_SUFFIX.sub("", name)
    for group in (indexes, [recent]):
        for spelling in (str(key), name, bare):
            if found := [index[spelling] for index in group if spelling in index]:
                return found
    # Fusion puts a prefix on a name, and an op's helper tasks share only its token.
    tokens = _TOKEN.findall(name)[-1:]
    for group in (indexes, [recent]):
        ops = [op for index in group for op in list(index.values())]
        found = [op for op in ops if bare.endswith(f"-{op.name}")]
        if found := found or [op for op in ops if any(token in op.name for token in tokens)]:
            return found
    return []


def _with_upstream(ops: list[Op], vague: bool) -> Iterator[Op]:
    """The ops that may have run inside the task of `ops`, nearest first."""
    seen = set(ops)
    pending = list(ops)
    for op in pending:
        yield op
        for before in op.upstream:
            if (vague or before.is_lazy) and before not in seen and len(seen) < _MOST_UPSTREAM:
                seen.add(before)
                pending.append(before)


def _ranked(ops: list[Op], called: Sequence[tuple[str, int]]) -> list[Op]:
    """First the steps whose function is in the traceback, and last those whose function is not."""
    return sorted(ops, key=lambda op: 0 if op.functions.intersection(called) else 2 if op.functions else 1)


def _piece(keys: Sequence[Any], op: Op) -> dict[str, object] | None:
    for key in reversed(keys):
        if isinstance(key, tuple) and key[1:] and all(hasattr(part, "__index__") for part in key[1:]):
            numbers = tuple(map(int, key[1:]))
            if op.is_frame or op.is_lazy:
                return {"partition": numbers[0] if len(numbers) == 1 else str(numbers)}
            return {"chunk": str(numbers)}
    return None
