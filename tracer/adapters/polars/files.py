"""Which file is at fault. Only its base name is told, since a path or URL may hold secrets."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from io import FileIO
from typing import Any

import polars as pl

from .history import History, Trail
from .messages import Error, complaint, is_same, unparsed_text
from .parts import Op, Part
from .snapshots import SEPARATOR
from .steps import Step
from .trials import Trials

_ABOUT_A_FILE = re.compile(r"(?i).*(parquet|ipc|out.of.spec|file|column|fields|pars)")
_MISMATCH = re.compile(r"data type mismatch for column|extra column in file|did not find column")
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"x\x01", b"x\x5e", b"x\x9c", b"x\xda")  # gzip, zstd, zlib
# With `glob=False` brackets are part of a name.
_MAY_BE_OTHER_FILES = re.compile(r"\*\*|://|[?\[]")
_MOST_SEARCHED_BYTES = 1 << 25
_MOST_NAMED = 3
_TYPED_SCANS: dict[str, Callable[..., Any]] = {"scan_parquet": pl.scan_parquet, "scan_ipc": pl.scan_ipc}


def faulty_file(step: Step, trials: Trials, *, rerun: bool) -> str | None:
    """One of the scan's files that the message names, or that shows this fault by itself."""
    paths = _files_of(step, trials)
    message = trials.error.text
    named = [path for path in paths if re.search(rf"(^|[\s'\"`]){re.escape(path)}(?![\w./])", message)]
    return next(iter(named or _failing_alone(paths, step, trials, rerun=rerun)), None)


def only_file(step: Step, trials: Trials) -> str | None:
    paths = candidate_files(step, trials)
    if len(paths) != 1:
        return None
    return paths[0]


def files_with_bad_value(op: Op, history: History, trials: Trials) -> dict[str, str]:
    """Under --rerun: repeats on each file by itself what the query did to the column, and then the op."""
    columns = history.read_by(op)
    if len(columns) != 1 or not trials.query.runs_data:
        return {}
    trails = [trail for trail in history.trails(*columns[0]) if _can_repeat(trail, trials)]
    files = [(trail, path) for trail in trails for path in _files_of(trail[-1].step, trials)]
    if len(files) < 2 or any("://" in path for _, path in files):  # the scan's credentials are not kept
        return {}

    def fails_on(trail: Trail, path: str) -> bool:
        return is_same(trials.attempts.failure_of(partial(_repeat, op, trail, path, trials)), trials.error)

    failing = list(dict.fromkeys(path for trail, path in files if fails_on(trail, path)))
    if not 0 < len(failing) < len(files):
        return {}  # as for a wrong type, which is the fault of no one file
    names = ", ".join(map(base_name, failing[:_MOST_NAMED]))
    if failing[_MOST_NAMED:]:
        names += f" and {len(failing) - _MOST_NAMED} more"
    return {"bad value in": names}


def _can_repeat(trail: Trail, trials: Trials) -> bool:
    scan = trail[-1].step
    if scan.name not in (*_TYPED_SCANS, "scan_csv", "scan_ndjson") or not _may_read(scan, trials):
        return False
    # An aggregate of one file is no value of the query.
    return not any(link.part and link.part.step.kind == "agg" for link in trail)


def _repeat(op: Op, trail: Trail, path: str, trials: Trials) -> None:
    name = trail[-1].name
    frame = _scan_alone(trail[-1].step, path, trials)
    for link in reversed(trail[:-1]):
        if link.part is not None:
            frame = frame.with_columns(pl.Expr._from_pyexpr(link.part.expression))
        elif link.name != name:
            frame = frame.with_columns(pl.col(name).alias(link.name))
        elif link.step.name == "filter":
            # It may well leave a file's bad rows out. But it may also read a column that is not made here.
            filtered = frame.filter(*map(pl.Expr._from_pyexpr, link.step.expressions))
            if trials.attempts.failure_of(filtered._ldf.collect_schema) is None:
                frame = filtered
        name = link.name
    if isinstance(op, Part):
        expression = pl.Expr._from_pyexpr(op.standalone())
    else:
        expression = pl.col(name).cast((trials.schema(op) or {})[name])  # as `LazyFrame.cast` does
    frame.select(expression)._ldf.collect(trials.query.engine, None)


def _scan_alone(step: Step, path: str, trials: Trials) -> Any:
    """One of the scan's files, with the types that it has among the others."""
    if step.name in _TYPED_SCANS:
        return _TYPED_SCANS[step.name](path, credential_provider=None)
    if step.name == "scan_ndjson":
        return pl.scan_ndjson(path, schema=trials.schema(step))
    return pl.scan_csv(path, schema_overrides=trials.schema(step), **(step.dialect or {}))


def candidate_files(step: Step, trials: Trials) -> list[str]:
    """The scan's files, but for those that lack the text that could not be parsed."""
    paths, text = _files_of(step, trials), unparsed_text(trials.error)
    if (
        text is None
        or not _may_read(step, trials)
        or any(_MAY_BE_OTHER_FILES.search(path) for path in step.paths)
    ):
        return paths
    stamps = trials.query.snapshots[step].files.values()
    if sum(stamp.size for stamp in stamps if stamp) > _MOST_SEARCHED_BYTES:
        return paths
    return [path for path in paths if not trials.attempts.result_of(partial(_lacks, path, text))]


def _lacks(path: str, text: bytes) -> bool:
    with FileIO(path) as file:
        data = file.readall()
    return text not in data and not data.startswith(_COMPRESSED)


def base_name(path: str) -> str:
    if "://" in path:
        path = re.split(r"[?#]", path.partition("://")[2])[0].partition("/")[2]
    return SEPARATOR.split(path.rstrip("/\\"))[-1]


def _files_of(step: Step, trials: Trials) -> list[str]:
    snapshot = trials.query.snapshots.get(step)
    if snapshot is None or not snapshot.is_complete:
        return list(step.paths)
    return list(snapshot.files)


def _may_read(step: Step, trials: Trials) -> bool:
    """True if all of the scan's files are known, and are still what Polars read."""
    snapshot = trials.query.snapshots.get(step)
    return (
        snapshot is not None
        and snapshot.is_complete
        and not snapshot.has_a_pipe
        and step not in trials.changed
    )


def _failing_alone(paths: list[str], step: Step, trials: Trials, *, rerun: bool) -> list[str]:
    """The first file that shows this fault. Without a rerun only what describes the columns is read."""
    scan = _TYPED_SCANS.get(step.name)
    schema = trials.schema(step)
    message = complaint(trials.error)
    if not _ABOUT_A_FILE.match(message) or not _may_read(step, trials):
        return []
    for path in paths:
        if "://" in path:
            break  # the scan's credentials are not kept
        if scan is not None:
            frame = trials.attempts.result_of(partial(scan, path, credential_provider=None))
            if frame is None:
                continue
            plan = frame._ldf
            failure = trials.attempts.failure_of(plan.collect_schema)
            if is_same(failure, trials.error) or (failure and _both_are_corrupt(failure, trials.error)):
                return [path]
            found = trials.attempts.result_of(plan.collect_schema)
            if schema is not None and _differs(found, schema, message):
                return [path]
        elif rerun and step.name == "scan_csv" and schema is not None:
            if is_same(trials.attempts.failure_of(partial(_read_alone, step, path, trials)), trials.error):
                return [path]
    return []


def _both_are_corrupt(one: Error, other: Error) -> bool:
    """The readers of a schema and of rows have different words for it."""
    return all(complaint(error).startswith("parquet: File out of specification") for error in (one, other))


def _read_alone(step: Step, path: str, trials: Trials) -> None:
    _scan_alone(step, path, trials).collect()


def _differs(found: dict[str, Any] | None, expected: dict[str, Any], message: str) -> bool:
    """In the column that the message is about."""
    if found is None or not _MISMATCH.match(message):
        return False
    for name in {*found, *expected}:
        is_named = re.search(rf"(column|schema:) {re.escape(name)}[:,]", message)
        is_mismatch = name in found and name in expected
        if is_named and found.get(name) != expected.get(name) and is_mismatch == message.startswith("data"):
            return True
    return False
