"""TRACER=1 and TRACER_OPTIONS: tracing without a change to the command. `site` has `start` called."""

from __future__ import annotations

import os
import re
import shlex
import site
import sys
from typing import Any

from .. import _faults, _shadows
from .._render.advice import StartedBy
from .._render.settings import is_switched_off
from .flags import UsageError, flags_for, options_in, split_off_program
from .trace import trace

# One that is not followed by a blank, a quote or a sign that is special to the shell.
_PLAIN_BACKSLASH = r"""\\(?![ \t\r\n'"`!#$&()*;<>?\[\]{|}~])"""


def start() -> None:
    """It reads no pyproject.toml, since the variable reaches processes in any folder."""
    try:
        options = options_in_variable()
        options.pop("subprocesses", None)  # they inherit the environment anyway
        trace(**options)._as_started_by(StartedBy.ENVIRONMENT).start()
    except UsageError as error:
        _faults.warn_once(f"this process is not traced: {error}")
    except (ValueError, TypeError, RuntimeError) as error:
        _faults.warn_once(f"this process is not traced: TRACER_OPTIONS: {error}")
    _shadows.give_way(_folders_to_come())


def options_in_variable() -> dict[str, Any]:
    try:
        flags, rest = split_off_program(split(os.environ.get("TRACER_OPTIONS", "")))
        rest += [flag for flag in flags if flag.startswith(("-h", "--help"))]  # argparse would exit
        if rest:
            raise UsageError(f"{rest[0]!r} is no option")
        return options_in(flags)
    except UsageError as error:
        raise UsageError(f"TRACER_OPTIONS: {error}") from None


def _folders_to_come() -> list[str]:
    """What Python will put at the front of `sys.path`, which it does only after `site` has run."""
    program = sys.argv[0]
    if os.path.isdir(program):
        return [program]
    if sys.flags.safe_path:
        return []
    if program in ("", "-", "-c", "-m"):
        return [os.curdir]
    return [os.path.dirname(os.path.realpath(program))]


def pass_on(options: dict[str, Any]) -> None:
    """Has the Python processes that this one starts traced with the same options."""
    if is_switched_off():
        return
    if not _children_run_the_hook():
        raise RuntimeError(
            "--subprocesses needs op-tracer to be installed in this Python's site-packages: it works through "
            "a .pth file, which Python does not read on PYTHONPATH or after 'pip install --target'"
        )
    if options.get("report"):
        options = options | {"report": os.path.abspath(options["report"])}  # a child may start elsewhere
    os.environ.update(TRACER="1", TRACER_OPTIONS=shlex.join(flags_for(options)))


def _children_run_the_hook() -> bool:
    """Python reads .pth files only in site folders, so not where `pip install --target` puts them."""
    if getattr(sys.modules.get("_op_tracer_start"), "has_run", False):
        return True
    # Under -S the hook has not run here, but it will in a child.
    folders = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        folders.append(site.getusersitepackages())
    return any(os.path.exists(os.path.join(folder, "op-tracer.pth")) for folder in folders)


def split(text: str) -> list[str]:
    """As a shell would, but a backslash that protects nothing stays, for the sake of Windows paths."""
    # A null stands in for it meanwhile, since no environment variable can hold one.
    masked = text.replace("\\", "\0") if os.name == "nt" else re.sub(_PLAIN_BACKSLASH, "\0", text)
    try:
        return [word.replace("\0", "\\") for word in shlex.split(masked)]
    except ValueError:
        raise UsageError("a quote is not closed") from None
