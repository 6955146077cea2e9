"""TRACER=1 and TRACER_OPTIONS: tracing without a change to the command. `site` has `start` called."""

from __future__ import annotations

import os
import sys
from typing import Any

from .. import _faults
from .flags import UsageError, as_words, take_options
from .trace import trace

_BLANKS = " \t\r\n"
_PROTECTED_WITHIN = {"": _BLANKS + "'\"`!#$&()*;<>?[]{|}~", '"': '"', "'": ""}  # by the open quote

_started = False


def start() -> None:
    global _started
    if _started:
        return  # in a virtual environment, `site` reads each .pth file twice
    _started = True
    try:
        words = split(os.environ.get("TRACER_OPTIONS", ""))
        options = take_options(words)
        if words:
            raise UsageError(f"{words[0]!r} is no option")
        options.pop("subprocesses", None)  # they inherit the environment anyway
        trace(**options).start()
    except (UsageError, ValueError, TypeError, RuntimeError) as error:
        _faults.warn_once(f"this process is not traced: TRACER_OPTIONS: {error}")


def pass_on(options: dict[str, Any]) -> None:
    """Has the Python processes that this one starts traced with the same options."""
    if os.environ.get("TRACER") == "0":
        return
    if not _children_run_the_hook():
        raise RuntimeError(
            "--subprocesses needs op-tracer to be installed in this Python's site-packages: it works through "
            "a .pth file, which Python does not read on PYTHONPATH or after 'pip install --target'"
        )
    if "report" in options:
        options = options | {"report": os.path.abspath(options["report"])}
    # Quoted as shlex would, which is not imported here lest it hide a file of the program.
    quoted = ("'" + word.replace("'", "'\"'\"'") + "'" for word in as_words(options))
    os.environ.update(TRACER="1", TRACER_OPTIONS=" ".join(quoted))


def _children_run_the_hook() -> bool:
    """Python reads .pth files only in site folders, so not where `pip install --target` puts them."""
    if getattr(sys.modules.get("_op_tracer_start"), "has_run", False):
        return True
    # The hook of an older editable install leaves no sign, and under -S none has run.
    import site

    folders = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        folders.append(site.getusersitepackages())
    return any(os.path.exists(os.path.join(folder, "op-tracer.pth")) for folder in folders)


def split(text: str) -> list[str]:
    """As a shell would, but a backslash that protects nothing stays, for the sake of Windows paths.

    Importing shlex would hide files of the program.
    """
    words: list[str] = []
    is_between_words, quote = True, ""
    pending = list(reversed(text))
    while pending:
        character = pending.pop()
        if character in _BLANKS and not quote:
            is_between_words = True
            continue
        if is_between_words:
            words.append("")
            is_between_words = False
        if character == quote:
            quote = ""
        elif character in "'\"" and not quote:
            quote = character
        elif character == "\\" and os.name != "nt" and pending and pending[-1] in _PROTECTED_WITHIN[quote]:
            words[-1] += pending.pop()
        else:
            words[-1] += character
    if quote:
        raise UsageError(f"a {quote} is not closed")
    return words
