"""The source of a code object, but only if it is still the text that the code was compiled from."""

from __future__ import annotations

import linecache
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from .._compat import CO_ITERABLE_COROUTINE, namespace_of, typed_source, warning_filters
from .disk import STARTED_AT

_SCRATCH = "<op-tracer source check>"
_QUIET: Any = ("ignore", None, Warning, re.compile(re.escape(_SCRATCH)), 0)


def source_lines(code: CodeType) -> Sequence[str] | None:
    """The lines of the code's file: none if it is missing, and None if it has changed."""
    filename = code.co_filename
    namespace = None if os.path.exists(filename) else _globals_of(filename)
    try:
        linecache.checkcache(filename)
        lines = linecache.getlines(filename, namespace)
    except Exception:  # a loader may raise anything, as zipimport does once its archive is replaced
        return []
    if not lines:
        lines = typed_source(linecache, code)
        return lines if lines and _compiles_to(lines, code) else []
    if filename == "<string>":  # 3.13 lends the text of `-c` to everything that exec() runs
        return lines if _compiles_to(lines, code) else []
    entry: Any = linecache.cache.get(filename, ())
    if hasattr((namespace or {}).get("__loader__"), "archive"):  # a zip file, read anew for the source
        return lines if _compiles_to(lines, code) else None
    if len(entry) < 2 or entry[1] is None:
        return lines  # a notebook cell, which is compiled piece by piece and never edited in place
    return lines if _compiles_to(lines, code) or _rewritten_but_untouched(filename, entry[3]) else None


def _globals_of(filename: str) -> dict[str, Any] | None:
    for module in list(sys.modules.values()):
        namespace = namespace_of(module)
        if namespace.get("__file__") == filename:
            return namespace
    return None


def _rewritten_but_untouched(filename: str, path: str) -> bool:
    """Import hooks, such as pytest's, change the code. Then only the file's age can vouch for it."""
    loader = (_globals_of(filename) or {}).get("__loader__")
    if loader is None or type(loader) is SourceFileLoader:
        return False
    status = os.stat(path)
    return max(status.st_mtime, status.st_ctime) < STARTED_AT


def _compiles_to(lines: Sequence[str], code: CodeType) -> bool:
    code = code.replace(co_flags=code.co_flags & ~CO_ITERABLE_COROUTINE)  # set by @types.coroutine
    # Equality covers bytecode, names, constants and positions, and ignores the file name.
    return code in _compiled("".join(lines)).get((code.co_name, code.co_firstlineno), ())


@lru_cache(maxsize=32)
def _compiled(source: str) -> dict[tuple[str, int], list[CodeType]]:
    # The program has seen this source's warnings once. catch_warnings() would silence other
    # threads, and would make every warning that is shown only once appear again.
    filters = warning_filters(warnings)
    filters.insert(0, _QUIET)
    try:
        module = compile(source, _SCRATCH, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}
    finally:
        filters.remove(_QUIET)
    found: dict[tuple[str, int], list[CodeType]] = {}
    for code in _nested(module):
        found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
