"""Which file a scan could not read. Only its base name is told, since a path or URL may hold secrets."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from io import FileIO
from typing import Any

import polars as pl

from .messages import Error, complaint, is_same, unparsed_text
from .snapshots import SEPARATOR
from .steps import Step
from .trials import Trials

_ABOUT_A_FILE = re.compile(r"(?i).*(parquet|ipc|out.of.spec|file|column|fields|pars)")
_MISMATCH = re.compile(r"data type mismatch for column|extra column in file|did not find column")
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"x\x01", b"x\x5e", b"x\x9c", b"x\xda")  # gzip, zstd, zlib
# With `glob=False` brackets are part of a name.
_MAY_BE_OTHER_FILES = re.compile(r"\*\*|://|[?\[]")
_MOST_SEARCHED_BYTES = 1 << 25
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
            if is_same(trials.attempts.failure_of(_csv_reader(path, schema)), trials.error):
                return [path]
    return []


def _both_are_corrupt(one: Error, other: Error) -> bool:
    """The readers of a schema and of rows have different words for it."""
    return all(complaint(error).startswith("parquet: File out of specification") for error in (one, other))


def _csv_reader(path: str, schema: dict[str, Any]) -> Callable[[], object]:
    return lambda: pl.scan_csv(path, schema=schema).collect()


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
