"""TRACER=1 and TRACER_OPTIONS: tracing without a change to the command. `op-tracer.pth` calls `start`."""

from __future__ import annotations

import os
import sys

from .. import _faults
from .flags import UsageError, as_words, take_options
from .trace import trace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_started = False


def start() -> None:
    global _started
    if _started:
        return  # in a virtual environment, `site` reads each .pth file twice
    _started = True
    try:
        words = _split(os.environ.get("TRACER_OPTIONS", ""))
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
    if not any(os.path.exists(os.path.join(folder, "op-tracer.pth")) for folder in sys.path):
        raise RuntimeError(
            "--subprocesses needs op-tracer to be installed, since it works through a .pth file"
        )
    if "report" in options:
        options = options | {"report": os.path.abspath(options["report"])}
    # Quoted as shlex would, which is not imported here lest it hide a file of the program.
    quoted = ("'" + word.replace("'", "'\"'\"'") + "'" for word in as_words(options))
    os.environ.update(TRACER="1", TRACER_OPTIONS=" ".join(quoted))


def _split(text: str) -> list[str]:
    if not text:
        return []
    import shlex

    return shlex.split(text)
