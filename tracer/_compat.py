"""Every test of Python's version, and every private name of CPython. c/compat.h does the same for C."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import gc
import linecache
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import _bootstrap, util
from opcode import opmap
from traceback import FrameSummary, StackSummary
from types import CodeType, FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

UNWIND_EVENTS_ARE_LOCAL = sys.version_info >= (3, 15)
LOCALS_ARE_A_PROXY = sys.version_info >= (3, 13)  # before, `f_locals` is a copy that the frame keeps
TRACEBACKS_SHOW_EVERY_LINE = sys.version_info >= (3, 13)  # before, only the first line of a call
UNCAUGHT_ERRORS_ARE_PRINTED_IN_C = sys.version_info < (3, 13)  # later, by the `traceback` module
IGNORED_ERRORS_ARE_PRINTED_IN_C = sys.version_info < (3, 15)  # likewise
FINALISER_ERRORS_NAME_THEIR_OBJECT = sys.version_info < (3, 14)  # later, only their message has its repr
COLLECTOR_HAS_GENERATIONS = "t" not in getattr(sys, "abiflags", "")  # that of a free-threaded build has none
FILES_ARE_RECORDED_BY_NAME = not (FINALISER_ERRORS_NAME_THEIR_OBJECT and COLLECTOR_HAS_GENERATIONS)
MAIN_HAS_ANNOTATIONS = sys.version_info < (3, 14)  # PEP 649 made them lazy
COMMANDS_ARE_DEDENTED = sys.version_info >= (3, 14)  # the text of `-c`
MAIN_HAS_CACHED = sys.version_info < (3, 15)
# Before gh-152132, a script lost `__file__` only after `sys.excepthook` had run, and kept it on SystemExit.
MAIN_IS_TIDIED_LATE = sys.version_info < (3, 13, 15) or (3, 14) <= sys.version_info < (3, 14, 7)

# From 3.14 `warnings` takes the first three from `_py_warnings`.
FORMATS_A_WARNING = "_formatwarnmsg"  # its argument is `msg`
WRITES_A_WARNING = "_showwarnmsg_impl"
WARNS_OF_A_COROUTINE = "_warn_unawaited_coroutine"
LOGS_A_WARNING = "_showwarning"  # of `logging`
WAITS_FOR_THREADS = "_shutdown"  # of `threading`, as the interpreter exits

IMPORT_CODE: CodeType = _bootstrap._find_and_load.__code__  # type: ignore[attr-defined]
AWAIT, RAISE = opmap["SEND"], opmap["RAISE_VARARGS"]


class RLock(_thread.RLock):  # type: ignore[misc]
    """From 3.14 a signal's handler may raise just after a C `__enter__`, which leaves the lock held."""

    def __enter__(self) -> bool:  # type: ignore[override]
        taken: list[bool] = []
        try:
            taken.extend(map(self.acquire, [True]))  # no handler runs between taking it and noting that
        except BaseException:
            if taken:
                self.release()
            raise
        return True


def has_threads() -> bool:
    """True if any thread runs beside the main one. It does not import `threading`."""
    return _thread._count() > 0


def signal_handlers() -> list[object]:
    """Not by `signal.getsignal`, which tries to make an enum of each, and takes six times as long."""
    return list(filter(callable, map(_signal.getsignal, range(1, _signal.NSIG))))


def namespace_of(module: object) -> dict[str, Any]:
    """Unlike `vars`, it wakes no lazy module."""
    try:
        namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}
    return namespace


def is_being_imported(module: object) -> bool:
    return bool(getattr(namespace_of(module).get("__spec__"), "_initializing", False))


def code_that_wakes(module: object) -> CodeType | None:
    """For a module that `importlib.util.LazyLoader` has put off, the code that will load it."""
    lazy_module = util._LazyModule  # type: ignore[attr-defined]
    # The module is in `sys.modules`, still empty, a moment before the loader gives it that class.
    loader = getattr(namespace_of(module).get("__spec__"), "loader", None)
    if type(module) is lazy_module or type(loader) is util.LazyLoader:
        code: CodeType = lazy_module.__getattribute__.__code__
        return code
    return None


def dataclass_maker(dataclasses: ModuleType) -> Callable[..., type] | None:
    return getattr(dataclasses, "_process_class", None)


def takes_an_empty_state(kind: type[BaseException]) -> bool:
    """As the `__setstate__` of a frozen dataclass with slots does."""
    return getattr(kind.__setstate__, "__name__", "") == "_dataclass_setstate"


def module_runner(runpy: ModuleType) -> Callable[[str, bool], object]:
    """The interpreter calls this very function for `-m`, so its frames and its messages are the same."""
    run: Callable[[str, bool], object] = runpy._run_module_as_main
    return run


def source_in(summary: FrameSummary) -> str:
    """With its indentation, and with as many line ends as the call has lines."""
    private: Any = summary
    if TRACEBACKS_SHOW_EVERY_LINE:
        return private._original_lines or ""
    first_line: str = private._original_line or ""
    if first_line and private.end_lineno:
        return first_line.removesuffix("\n") + "\n" * int(private.end_lineno - private.lineno + 1)
    return first_line


def frame_formatter(suppress: type) -> Callable[[FrameSummary], str]:
    """That of `traceback`, except that it uses another `suppress` while it places the carets."""
    # From 3.15 that import is lazy. Done during a failure, it could hang a child that is forked meanwhile.
    getattr(sys.modules["traceback"], "_colorize", None)
    method = StackSummary.format_frame_summary
    names = method.__globals__ | {"suppress": suppress}
    copy = FunctionType(method.__code__, names, argdefs=method.__defaults__, closure=method.__closure__)
    copy.__kwdefaults__ = method.__kwdefaults__
    unnamed_source = re.compile("<unknown>")

    def format_frame(summary: FrameSummary) -> str:
        # It parses the line, which would repeat the compiler's warnings, such as that of a bad escape.
        with ignoring_warnings(unnamed_source, SyntaxWarning, DeprecationWarning):
            return str(copy(StackSummary(), summary))

    return format_frame


def traceback_colours() -> Any:
    """From 3.14 they are a theme that users can change. Only a coloured traceback may ask, so not 3.12."""
    colorize = sys.modules["traceback"]._colorize
    if hasattr(colorize, "get_theme"):
        return colorize.get_theme(force_color=True).traceback
    colours = colorize.ANSIColors
    return SimpleNamespace(
        type=colours.BOLD_MAGENTA,
        filename=colours.MAGENTA,
        line_no=colours.MAGENTA,
        frame=colours.MAGENTA,
        error_highlight=colours.BOLD_RED,
        error_range=colours.RED,
    )


def register_command(code: CodeType, command: str) -> None:
    """Keeps the text of `-c` for tracebacks, as the interpreter does from 3.13."""
    register = getattr(linecache, "_register_code", None)
    if register is not None:
        # The first releases of 3.13 keep it by the file name.
        register(code if hasattr(linecache, "_interactive_cache") else code.co_filename, command, "<string>")


def typed_source(code: CodeType) -> list[str]:
    """From 3.14 the source of the prompt and of `-c` is kept by code object."""
    lines_of = getattr(linecache, "_getlines_from_code", None)
    return lines_of(code) if lines_of else []


def warning_filters() -> list[Any]:
    """From 3.14 each context may have its own."""
    private: Any = warnings
    filters: list[Any] = private._get_filters() if hasattr(private, "_get_filters") else private.filters
    return filters


@contextmanager
def ignoring_warnings(modules: re.Pattern[str], *categories: type[Warning]) -> Iterator[None]:
    """All threads share the filters, so `modules` must match only the tracer's own.

    `catch_warnings` would undo what other threads do to the filters meanwhile, and would make every warning
    that is shown only once appear again.
    """
    filters = warning_filters()
    rules = [("ignore", None, category, modules, 0) for category in categories]
    try:
        filters[:0] = rules
        yield
    finally:
        for rule in rules:
            # The program may have reset its filters. An `except` could lose the error of a signal handler.
            if rule in filters:
                filters.remove(rule)


def text_written_by(writer: FrameType) -> tuple[object, Any, str]:
    """As WRITES_A_WARNING returns: its message, and the file and text unless it only recorded that."""
    variables = writer.f_locals
    return variables["msg"], variables.get("file"), variables.get("text", "")


def log_handlers() -> list[object]:
    """Every live `logging.Handler`, of any logger. It does not import `logging`."""
    references = namespace_of(sys.modules.get("logging")).get("_handlerList", ())
    handlers = [reference() for reference in list(references)]
    return [handler for handler in handlers if handler is not None]


def is_being_finalised(file: object) -> bool:
    """`io` sets this flag before it closes a file that was dropped."""
    return getattr(file, "_finalizing", False) is True and not gc.is_finalized(file)


def instruction_at(code: CodeType, offset: int) -> int:
    """Its opcode. On 3.12 a frame that has made a call points into the cache after the instruction."""
    bytecode = code.co_code
    while offset > 0 and bytecode[offset] == 0:
        offset -= 2
    return bytecode[offset]
