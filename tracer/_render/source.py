"""The source of a code object, but only if it is still the text that the code was compiled from."""

from __future__ import annotations
import __future__

import ast
import io
import linecache
import marshal
import re
import sys
import tokenize
from binascii import crc32
from collections.abc import Iterator, Sequence
from inspect import CO_ITERABLE_COROUTINE
from os import sep, stat_result
from stat import S_ISLNK, S_ISREG
from types import CodeType
from typing import Any

from .. import _clock
from .._capture.tables import BoundedTable
from .._compat import ignoring_warnings, namespace_of, typed_source
from .._faults import raise_if_interruption
from . import disk
from .rewritten import is_instrumented

type Codes = dict[tuple[str, int], list[CodeType]]  # by name and first line

_STARTED_AT = _clock.now() - 0.02  # the clock of a file system lags by a tick
_IMPORTED_EARLIER = frozenset(namespace_of(module).get("__file__") for module in list(sys.modules.values()))
_SCRATCH = "<op-tracer source check>"
_SCRATCH_MODULE = re.compile(_SCRATCH)  # the compiler warns in the name of the file


class _File:
    def __init__(self, name: str, status: stat_result) -> None:
        self.name = name
        self.status = status
        self.lines = _decoded(disk.read(name) or b"")
        self._is_old = _is_older_than_the_tracer(name, status)
        self._compiled: Codes | None = None

    def holds(self, code: CodeType) -> bool:
        """Compiling comes last. It is slow, and a newer compiler may make other code of the same text."""
        if self._is_old and self.name.endswith(".py") and self.name not in _IMPORTED_EARLIER:
            return True
        if self._compiled is None or not _is_among(code, self._compiled):
            module = _globals_of(self.name)
            loader = type(module.get("__loader__")).__name__
            if self._is_old and loader not in ("SourceFileLoader", "NoneType"):
                return True  # an import hook, such as pytest's, changes the code: only age can vouch for it
            self._compiled = self._cached_code(module)
        if not _is_among(code, self._compiled):
            self._compiled = _compile(self.lines, like=code)
        return _is_among(code, self._compiled) or _is_instrumented(code, self._compiled, self.lines)

    def _cached_code(self, module: dict[str, Any]) -> Codes:
        """From the module's .pyc file, if that was made from this very text."""
        path = getattr(module.get("__spec__"), "cached", None) or ""
        cache = disk.status_of(path)
        if cache is None or cache.st_mtime <= _changed_at(self.status):
            return {}
        data = disk.read(path) or b""
        stamp = int(self.status.st_mtime).to_bytes(8, "little")[:4]
        stamp += self.status.st_size.to_bytes(4, "little")
        return _by_name_and_line(marshal.loads(data[16:])) if data[8:16] == stamp else {}


_files: BoundedTable[str, _File] = BoundedTable(64)


def source_lines(code: CodeType) -> Sequence[str] | None:
    """The lines of the code's file: none if it is missing, and None if it has changed."""
    try:
        return _checked_lines(code)
    except Exception as error:  # a loader may raise anything, as zipimport does once its archive is replaced
        raise_if_interruption(error)
        return []


def unchecked_lines(filename: str) -> Sequence[str]:
    file = _on_disk(filename)
    return _registered(filename) or (file.lines if file else [])


def digest_of(lines: Sequence[str]) -> str:
    """Tells one version of a file from another."""
    return f"{crc32(''.join(lines).encode(errors='replace')):08x}"


def loaded_lines(filename: str, digest: str) -> Sequence[str]:
    """The lines of a module that this process has imported, if they have this digest."""
    if not (digest and filename.endswith(".py") and _globals_of(filename)):
        return []
    try:
        file = _on_disk(filename)
    except (SyntaxError, ValueError) as error:  # what is there now is no text
        raise_if_interruption(error)
        return []
    return file.lines if file is not None and digest_of(file.lines) == digest else []


def _checked_lines(code: CodeType) -> Sequence[str] | None:
    filename = code.co_filename
    lines = _registered(filename)
    if lines and filename != "<string>" and not hasattr(_globals_of(filename).get("__loader__"), "archive"):
        return lines  # a notebook cell, which is compiled piece by piece and never edited in place
    file = _on_disk(filename)
    if file is not None:
        if not file.lines or file.holds(code):
            return file.lines
        # A template lends its name to the code that is generated from it, whose lines are other ones.
        return None if filename.endswith(".py") or _globals_of(filename) else []
    if filename.startswith("<"):  # 3.13 lends the text of `-c` to everything that exec() runs
        lines = lines or typed_source(code)
        return lines if _is_among(code, _compile(lines, like=code)) else []
    module = _globals_of(filename)
    if not hasattr(module.get("__loader__"), "get_source"):
        return []
    lines = _split(module["__loader__"].get_source(module["__name__"]) or "")
    is_read_anew = hasattr(module["__loader__"], "archive")  # a zip file
    return None if is_read_anew and not _is_among(code, _compile(lines, like=code)) else lines


def _registered(filename: str) -> Sequence[str]:
    """Text that is in no file. `linecache` is only read: its functions change it, and call `os`."""
    entry: Any = linecache.cache.get(filename, ())
    is_from_a_file = len(entry) < 3 or entry[1] is not None
    return [] if is_from_a_file else entry[2]


def _on_disk(filename: str) -> _File | None:
    status = disk.status_of(filename)
    if status is None or not S_ISREG(status.st_mode):
        return None
    file = _files.get(filename)
    if file is None or _version(file.status) != _version(status):
        file = _files[filename] = _File(filename, status)
    return file


def _version(status: stat_result) -> tuple[float, int]:
    return _changed_at(status), status.st_size


def _changed_at(status: stat_result) -> float:
    return max(status.st_mtime, status.st_ctime)


def _is_older_than_the_tracer(filename: str, status: stat_result) -> bool:
    """A deployment may also swap an old file in, by a link or a rename higher up."""
    if _changed_at(status) >= _STARTED_AT or not (filename.startswith(sep) or filename[1:2] == ":"):
        return False
    path = filename
    while sep in path:
        step = disk.status_of_link(path)
        if (
            step
            and step.st_ctime >= _STARTED_AT
            and (S_ISLNK(step.st_mode) or step.st_ctime != step.st_mtime)
        ):
            return False
        path = path.rpartition(sep)[0]
    return True


def _globals_of(filename: str) -> dict[str, Any]:
    for module in list(sys.modules.values()):
        namespace = namespace_of(module)
        if namespace.get("__file__") == filename:
            return namespace
    return {}


def _decoded(data: bytes) -> list[str]:
    """As the compiler does. `importlib.util.decode_source` would import the program's own tokenize.py."""
    encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    return _split(io.TextIOWrapper(io.BytesIO(data), encoding).read())


def _split(text: str) -> list[str]:
    """Unlike `splitlines`, only where the compiler ends a line."""
    return [line + "\n" for line in text.removesuffix("\n").split("\n")] if text else []


def _is_among(code: CodeType, codes: Codes) -> bool:
    code = code.replace(co_flags=code.co_flags & ~CO_ITERABLE_COROUTINE)  # set by @types.coroutine
    for each in codes.get((code.co_name, code.co_firstlineno), ()):
        # Equality covers bytecode, names, constants and positions, and ignores the file name.
        # line_profiler appends instructions that never run, to tell equal functions apart.
        if code.co_code.startswith(each.co_code) and code.replace(co_code=each.co_code) == each:
            return True
    return False


def _is_instrumented(code: CodeType, codes: Codes, lines: Sequence[str]) -> bool:
    # A decorator that a tool adds may move the first line, so only the name must agree.
    originals = [each for (name, _), named in codes.items() if name == code.co_name for each in named]
    if not originals:
        return False
    return is_instrumented(code, originals, compile_quietly(lines, ast.PyCF_ONLY_AST))


def _compile(lines: Sequence[str], like: CodeType) -> Codes:
    """A launcher that compiles the script, as Scalene does, may pass on its own `__future__` import."""
    module = compile_quietly(lines, like.co_flags & __future__.annotations.compiler_flag)
    return {} if module is None else _by_name_and_line(module)


def compile_quietly(lines: Sequence[str], flags: int = 0) -> Any:
    """None if the text is no Python."""
    try:
        with ignoring_warnings(_SCRATCH_MODULE, Warning):  # the program has seen this source's warnings once
            return compile("".join(lines), _SCRATCH, "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise_if_interruption(error)
        return None


def _by_name_and_line(module: CodeType) -> Codes:
    found: Codes = {}
    for code in codes_in(module):
        found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return found


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Itself, and that of the functions and classes that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)
