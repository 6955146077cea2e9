"""Runs a program as `python` does.

Preparing a program sets `sys.argv`, `sys.path[0]` and `__main__`, and runs none of its code, so that
tracing can start in between. Reports and tracebacks begin below the last frame of this file.
"""

from __future__ import annotations

import builtins
import marshal
import os
import pkgutil
import runpy
import sys
import textwrap
from importlib import machinery
from importlib.util import MAGIC_NUMBER
from types import CodeType, ModuleType, TracebackType

from .. import _shadows
from .._compat import (
    COMMANDS_ARE_DEDENTED,
    MAIN_HAS_ANNOTATIONS,
    MAIN_HAS_CACHED,
    MAIN_IS_TIDIED_LATE,
    module_runner,
    register_command,
)

_PYC_HEADER_SIZE = 16
_STANDARD_INPUT = "<stdin>"


class Program:
    """Code that is ready to run in a fresh `__main__`."""

    def __init__(self, argv: list[str]) -> None:
        sys.argv[:] = argv
        main = sys.modules["__main__"] = ModuleType("__main__")
        self.namespace = vars(main)
        self.namespace["__loader__"] = machinery.BuiltinImporter
        if MAIN_HAS_ANNOTATIONS:
            self.namespace["__annotations__"] = {}
        self.namespace["__builtins__"] = builtins

    def run(self) -> None:
        """Runs the program. Let what it raises reach the interpreter, which prints it and exits."""
        modules = list(sys.modules)
        # An import moves its module to the end, so what `python script.py` loads anyway comes before `site`.
        last = modules.index("site" if "site" in modules else "encodings")
        _shadows.give_way(sys.path[:1], loaded_by_launcher=modules[last:])
        try:
            self._execute()
        except BaseException as error:
            # Only under `python -i` is SystemExit printed like any other exception.
            if not isinstance(error, SystemExit) or sys.flags.inspect:
                self._intercept_excepthook(_below_launcher(error.__traceback__))
            if not MAIN_IS_TIDIED_LATE:
                self._tidy()
            raise
        self._tidy()

    def _execute(self) -> None:
        raise NotImplementedError

    def _tidy(self) -> None:
        """Removes what the interpreter removes from `__main__` before it joins threads and runs `atexit`."""

    def _intercept_excepthook(self, traceback: TracebackType | None) -> None:
        """Gives the program's hook `traceback`, without the frames that the error is about to gain."""
        hook_is_missing = not hasattr(sys, "excepthook")
        program_hook = getattr(sys, "excepthook", _missing_excepthook)

        def hook(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
            sys.excepthook = program_hook
            if hook_is_missing:
                del sys.excepthook
            sys.last_traceback = traceback
            BaseException.with_traceback(error, traceback)  # a frozen dataclass would refuse the attribute
            try:
                program_hook(kind, error, traceback)
            except BaseException as hook_error:
                BaseException.with_traceback(hook_error, _below_launcher(hook_error.__traceback__))
                if not isinstance(hook_error, SystemExit):
                    self._tidy()
                raise  # a bare raise does not put this frame back
            self._tidy()

        sys.excepthook = hook


class _Module(Program):
    """A module given with `-m`, or the `__main__` of a folder or zip file."""

    def __init__(self, name: str, argv: list[str], *, sets_argv: bool) -> None:
        super().__init__(argv)
        self.name = name
        self.sets_argv = sets_argv

    def _execute(self) -> None:
        module_runner(runpy)(self.name, self.sets_argv)


class _Command(Program):
    """The text after `-c`."""

    def __init__(self, text: str, argv: list[str]) -> None:
        super().__init__(argv)
        self.text = (textwrap.dedent(text) if COMMANDS_ARE_DEDENTED else text) + "\n"

    def _execute(self) -> None:
        code = compile(self.text, "<string>", "exec", dont_inherit=True)
        register_command(code, self.text)
        exec(code, self.namespace)


class _Script(Program):
    """A file of source or bytecode, or standard input."""

    def __init__(self, path: str, content: bytes, argv: list[str]) -> None:
        super().__init__(argv)
        self.path = path
        self.content = content
        self.is_bytecode = path.endswith(".pyc") or self.content.startswith(MAGIC_NUMBER[:2])
        if path != _STANDARD_INPUT:
            loader = machinery.SourcelessFileLoader if self.is_bytecode else machinery.SourceFileLoader
            self.namespace["__loader__"] = loader("__main__", path)
        self.namespace["__file__"] = path
        if MAIN_HAS_CACHED:
            self.namespace["__cached__"] = None

    def _execute(self) -> None:
        code = _load_bytecode(self.content) if self.is_bytecode else _compile(self.content, self.path)
        try:
            exec(code, self.namespace)
        finally:
            _flush_streams()

    def _tidy(self) -> None:
        self.namespace.pop("__file__", None)
        if MAIN_HAS_CACHED:
            self.namespace.pop("__cached__", None)


def prepare_module(name: str, args: list[str]) -> Program:
    """Prepares `python -m name args`."""
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd()
    return _Module(name, ["-m", *args], sets_argv=True)


def prepare_command(text: str, args: list[str]) -> Program:
    """Prepares `python -c text args`."""
    if not sys.flags.safe_path:
        sys.path[0] = ""
    return _Command(text, ["-c", *args])


def prepare_standard_input(args: list[str]) -> Program:
    """Prepares `python - args`."""
    if not sys.flags.safe_path:
        sys.path[0] = ""
    return _Script(_STANDARD_INPUT, sys.stdin.buffer.read(), ["-", *args])


def prepare_path(typed: str, args: list[str]) -> Program:
    """Prepares `python typed args`, for a script, a .pyc file, a folder or a zip file."""
    path = _absolute(typed)
    if is_import_root(path):
        if sys.flags.safe_path:
            sys.path.insert(0, path)
        else:
            sys.path[0] = path
        return _Module("__main__", [typed, *args], sets_argv=False)
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    return _Script(path, _read_or_exit(path), [typed, *args])


def _absolute(path: str) -> str:
    """Unlike `os.path.abspath`, the interpreter leaves `.` and `..` inside a path as they are."""
    if os.path.isabs(path):
        return path
    return os.getcwd() if path in ("", ".") else os.path.join(os.getcwd(), path)


def is_import_root(path: str) -> bool:
    return pkgutil.get_importer(path) is not None


def _read_or_exit(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        reason = f"[Errno {error.errno}] {error.strerror}"
        print(f"{sys.orig_argv[0]}: can't open file {path!r}: {reason}", file=sys.stderr)
        raise SystemExit(2) from None


def _compile(source: bytes, path: str) -> CodeType:
    before, null, _ = source.partition(b"\0")
    if null:
        # `compile` refuses this too, but names neither the file nor the line.
        lines = before.decode(errors="replace").split("\n")
        raise SyntaxError("source code cannot contain null bytes", (path, len(lines), 0, lines[-1]))
    # For a script that cannot be decoded, this words the SyntaxError differently from `python script.py`.
    return compile(source, path, "exec", dont_inherit=True)


def _load_bytecode(content: bytes) -> CodeType:
    if not content.startswith(MAGIC_NUMBER):
        raise RuntimeError("Bad magic number in .pyc file")
    try:
        code = marshal.loads(content[_PYC_HEADER_SIZE:])
    except (EOFError, TypeError, ValueError):
        code = None
    if not isinstance(code, CodeType):
        raise RuntimeError("Bad code object in .pyc file")
    return code


def _flush_streams() -> None:
    """Puts a script's output ahead of its traceback where both go to one file."""
    for name in ("stderr", "stdout"):
        try:
            getattr(sys, name).flush()
        except Exception:
            pass  # the program may have closed or replaced the stream


def _below_launcher(traceback: TracebackType | None) -> TracebackType | None:
    while traceback is not None and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    return traceback


def _missing_excepthook(
    kind: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    print("sys.excepthook is missing", file=sys.stderr)
    sys.__excepthook__(kind, error, traceback)
