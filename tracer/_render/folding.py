"""Folds each run of libraries' frames, with the middleware among them, into one remark."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from os.path import dirname, sep

from .._capture.core import core
from .._capture.origin import Entry, Origin, filename_of
from ..adapters import APPLICATION_ARGUMENTS, MODEL_FOLDERS, NEXT_HANDLERS
from .owners import LIBRARY, Owners, library_of


def passes_a_request_on(entries: Sequence[Entry], index: int) -> bool:
    """True if the frame at this index was calling a web application, or the next of its middleware."""
    callee = entries[index + 1] if index + 1 < len(entries) else None
    if not isinstance(callee, core.Call):
        return False
    code = callee.code
    arguments = code.co_varnames[: code.co_argcount]
    return code.co_qualname in NEXT_HANDLERS or any(
        arguments[-len(names) :] == names for names in APPLICATION_ARGUMENTS
    )


def fold(entries: Sequence[Entry], owners: Owners, origin: Origin) -> list[Entry]:
    """`entries` are the visible ones of `origin`."""
    if entries and _is_an_op_of_a_model(origin):
        return [*_fold_all(entries[:-1], owners), entries[-1]]
    return _fold_all(entries, owners)


def _is_an_op_of_a_model(origin: Origin) -> bool:
    return any(dirname(file).replace(sep, "/").endswith(MODEL_FOLDERS) for file, _ in origin.calls()[:1])


def _fold_all(entries: Sequence[Entry], owners: Owners) -> list[Entry]:
    can_fold: list[bool] = []
    for index, entry in enumerate(entries):
        if isinstance(entry, str):
            can_fold.append(entry.startswith("in a "))  # a hand-off, and not the mark of a cut
        elif _is_a_librarys(entry, owners):
            can_fold.append(True)
        else:
            # Middleware is called by a framework or by other middleware, unlike a test of the app.
            is_in_a_run = index > 0 and can_fold[-1] and not isinstance(entries[index - 1], str)
            can_fold.append(is_in_a_run and passes_a_request_on(entries, index))
    folded: list[Entry] = []
    for is_a_run, pairs in groupby(zip(can_fold, entries, strict=True), key=lambda pair: pair[0]):
        group = [entry for _, entry in pairs]
        folded += _fold_run(group, owners) if is_a_run else group
    return folded


def _fold_run(run: list[Entry], owners: Owners) -> list[Entry]:
    """The hand-offs at its ends stay, since they touch the program's frames. So does a lone middleware."""
    indices = [index for index, entry in enumerate(run) if not isinstance(entry, str)]
    if not indices:
        return run
    middleware = [index for index in indices if not _is_a_librarys(run[index], owners)]
    if len(middleware) == 1:
        index = middleware[0]
        return [*_fold_run(run[:index], owners), run[index], *_fold_run(run[index + 1 :], owners)]
    libraries = dict.fromkeys(library_of(filename_of(run[at])) for at in indices if at not in middleware)
    remark = f"{len(indices)} frame{'s' * (len(indices) > 1)} in {', '.join(libraries)}"
    if middleware:
        remark += " and the middleware " + ", ".join(_name_of(run[index]) for index in middleware)
    return [*run[: indices[0]], remark, *run[indices[-1] + 1 :]]


def _is_a_librarys(entry: Entry, owners: Owners) -> bool:
    return owners.of_file(filename_of(entry)) == LIBRARY


def _name_of(entry: Entry) -> str:
    if isinstance(entry, core.Call):
        return entry.code.co_qualname.rpartition("<locals>.")[2].removesuffix(".__call__")
    return entry if isinstance(entry, str) else entry.name
