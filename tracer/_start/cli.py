"""The command line: its commands, its help and its one-line errors. It imports little; see `flags.py`."""

from __future__ import annotations

import atexit
import os
import sys
from importlib import machinery
from typing import Any, NoReturn

from .. import __version__, _faults
from .._capture.core import CORE_NAME
from . import environment, launch
from .flags import FLAGS, UsageError, take_options, unknown
from .options import Options, checked
from .trace import trace

_USAGE = """\
usage: python -m tracer run [options] script.py [args]
       python -m tracer run [options] -m module [args]
       python -m tracer report FILE...
       python -m tracer adapters
       python -m tracer --help | --version

Runs a program as python would. When deferred work fails, the error shows the line that built it.
The script may also be a folder, a zip file, a .pyc file or a command such as uvicorn.
`report` shows each origin in a file that --report wrote, with its count and times.
`adapters` lists the engines that are covered. Your own needs @tracer.builds and @tracer.runs.

TRACER=1 in the environment traces any Python process, with the options in TRACER_OPTIONS.
TRACER=0 turns all tracing off.
"""


def main() -> None:
    """Runs the command in `sys.argv`. The program takes the process over, exit status included."""
    try:
        options, program = _parse(sys.argv[1:])
    except UsageError as error:
        _refuse(error)
    try:
        if options.pop("subprocesses", False):
            environment.pass_on(options)
        # Never stopped: threads and atexit handlers outlive the program's main code.
        started = trace(**options).start()
    except (ValueError, TypeError, RuntimeError) as error:
        _refuse(error)
    _warn_if_hiding_a_namesake()
    if options.get("check_nan_inf") and os.environ.get("TRACER") != "0":
        atexit.register(_warn_if_nothing_was_checked, started._options, os.getpid())
    program.run()


def _warn_if_nothing_was_checked(options: Options, process: int) -> None:
    if options not in checked and os.getpid() == process:
        _faults.warn_once(
            "--check-nan-inf found nothing to check in this process. It covers Dask, PyTorch and "
            "the executor; for eager NumPy use np.seterr(all='raise'), and for JAX set JAX_DEBUG_NANS=1"
        )


def _parse(words: list[str]) -> tuple[dict[str, Any], launch.Program]:
    if not words:
        raise UsageError("no command given; try 'python -m tracer run script.py' or --help")
    command, *words = words
    _answer_query(command)
    if command == "adapters":
        from .listing import list_adapters

        raise SystemExit(list_adapters(words))
    if command == "report":
        from .summary import summarise

        _answer_query(words[0] if words else "")
        summarise(words)
        raise SystemExit
    if command in FLAGS or command.startswith("-m") or command.endswith(".py"):
        raise UsageError(f"'run' must come before {command!r}")
    if command != "run":
        raise unknown("command", command, ["run", "report", "adapters"])
    options = take_options(words)
    _answer_query(words[0] if words else "")
    if str(options.get("report")).endswith(".py"):
        raise UsageError(f"--report would write into {options['report']}; give it a file for reports")
    return options, _prepare_program(words)


def _prepare_program(words: list[str]) -> launch.Program:
    match words:
        case [] | ["--"]:
            raise UsageError("nothing to run; give a script or -m module after the options")
        case ["-m"]:
            raise UsageError("-m needs a value: -m module")
        case ["-m", module, *args]:
            return launch.prepare_module(module, args)
        case [joined, *args] if joined.startswith("-m"):
            return launch.prepare_module(joined.removeprefix("-m"), args)
        case ["--", path, *args]:
            return launch.prepare_path(path, args)
        case _:
            return launch.prepare_path(_script_or_command(words[0]), words[1:])


def _script_or_command(name: str) -> str:
    """A name that is no file here may be a console script, first of all one of this interpreter's."""
    if os.path.dirname(name) or name.endswith(".py") or os.path.isfile(name):
        return name
    if os.path.isfile(os.path.join(name, "__main__.py")):
        return name
    path = _find_command(name)
    if path is None:
        return name
    if not _is_python_command(path):
        raise UsageError(f"{path} is no Python script; set TRACER=1 to trace the Python that it starts")
    return path


def _find_command(name: str) -> str | None:
    endings = ["", *os.environ.get("PATHEXT", "").lower().split(";")]  # only Windows sets it
    beside_python = os.path.dirname(sys.executable)
    for folder in (beside_python, os.path.join(beside_python, "Scripts"), *os.get_exec_path()):
        for ending in endings:
            path = os.path.join(folder, name + ending)
            if os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK):
                return path
    return None


def _is_python_command(path: str) -> bool:
    with open(path, "rb") as file:
        start = file.read(512)
    if start.startswith(b"#!"):
        # With a long path, installers write a line of shell that starts Python.
        return b"python" in b"".join(start.splitlines()[:2])
    # On Windows a console script is an .exe that ends in a zip file, which Python can run as it is.
    return launch.is_import_root(path)


def _warn_if_hiding_a_namesake() -> None:
    """`python -m tracer` has taken that name before the program's folder is on the path."""
    ours = sys.modules.get("tracer")
    theirs = machinery.PathFinder.find_spec("tracer", sys.path[:1])
    if ours is None or theirs is None or theirs.origin is None:
        return
    if os.path.realpath(theirs.origin) != os.path.realpath(ours.__file__ or ""):
        print(f"tracer: 'python -m tracer' hides {theirs.origin}; use 'op-tracer run'", file=sys.stderr)


def _answer_query(word: str) -> None:
    """Prints the answer and exits if `word` asks for the help or the version."""
    if word in ("-h", "--help"):
        width = max(len(flag.usage) for flag in FLAGS.values())
        rows = (f"  {flag.usage:{width}}  {flag.summary}" for flag in FLAGS.values())
        print(_USAGE, "options:", *rows, sep="\n")
        raise SystemExit
    if word == "--version":
        print(f"op-tracer {__version__} ({CORE_NAME.capitalize()} core)")
        raise SystemExit


def _refuse(error: Exception) -> NoReturn:
    print(f"tracer: {error}", file=sys.stderr)
    raise SystemExit(2)
