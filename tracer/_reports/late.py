"""Imports that wait until they are needed, and so happen in the middle of the program."""

from __future__ import annotations

import os
import sys

from .._capture.core import core
from .._compat import abandon_imports_of, get_ident, namespace_of, signal
from . import disk
from .owners import STANDARD_LIBRARY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# All that `traceback`, `tokenize` and `dis` import on any version, and that a program could have too.
NEEDED = frozenset(
    "annotationlib ast codeop collections contextlib copy copyreg dataclasses dis enum fcntl functools grp "
    "inspect keyword linecache opcode operator pathlib re reprlib textwrap token tokenize traceback types "
    "unicodedata warnings weakref".split()
)

_threads: list[int] = []  # those that may be importing now
_is_hidden_by_path: dict[tuple[str, ...], bool] = {}


class importing:
    """Around code that may import. A fork or a signal can come at any moment of that."""

    def __enter__(self) -> None:
        self._thread = get_ident()
        _threads.append(self._thread)

    def __exit__(self, *exception: object) -> None:
        if self._thread in _threads:
            _threads.remove(self._thread)


def load(name: str) -> None:
    if name in sys.modules:
        __import__(name)  # waits for a thread that is still importing it
    else:
        with_signals_held(__import__, name)


def with_signals_held[Given, Result](imports: Callable[[Given], Result], argument: Given) -> Result:
    """importlib would take a handler's TimeoutError for a missing file, or keep its lock for ever."""
    handled = bytes(number for number in range(1, signal.NSIG) if callable(signal.getsignal(number)))
    return core.call_with_signals_held(handled, imports, argument)


def may_import() -> bool:
    """False if the program has a file that would be run in place of a module that is needed."""
    if sys.is_finalizing():
        return False
    path = tuple(entry for entry in sys.path if type(entry) is str)
    is_hidden = _is_hidden_by_path.get(path)
    if is_hidden is None:
        is_hidden = _hides_a_needed_module(path)
        _is_hidden_by_path.clear()
        _is_hidden_by_path[path] = is_hidden
    return not is_hidden


def _hides_a_needed_module(path: tuple[str, ...]) -> bool:
    for folder in path:
        if folder + os.sep == STANDARD_LIBRARY:
            break
        for entry in disk.names_in(folder or "."):
            name, _, suffix = entry.partition(".")
            if name not in NEEDED or _is_standard(sys.modules.get(name)):
                continue
            if suffix in ("py", "pyc") or "__init__.py" in disk.names_in((folder or ".") + os.sep + entry):
                return True
    return False


def _is_standard(module: object) -> bool:
    return module is not None and namespace_of(module).get("__file__", STANDARD_LIBRARY).startswith(
        STANDARD_LIBRARY
    )


def _after_fork() -> None:
    """The child would wait for ever for an import that a thread of its parent had begun."""
    abandon_imports_of(set(_threads) - {get_ident()})
    _threads.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
