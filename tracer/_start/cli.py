"""The command line: its commands, its help and its one-line errors."""

from __future__ import annotations

import atexit
import os
import re
import shutil
import sys
from importlib import machinery

from .. import __version__, _faults
from .._capture.core import CORE_NAME
from .._render.advice import StartedBy
from .._render.settings import is_switched_off
from .._shadows import tracers_imports
from . import config, launch
from .flags import FLAGS, Parser, UsageError, options_in, split_off_program, unknown
from .options import Options, checked

_USAGE = """\
usage: python -m tracer run [options] script.py [args]
       python -m tracer run [options] (-m module | -c code | -) [args]
       python -m tracer report FILE...
       python -m tracer adapters [NAME...]
       python -m tracer --help | --version

When deferred work fails, the error shows the line that built it.
`run` runs a program as python would, with tracing on.
`report` shows each origin in a file that --report wrote, with its count and times.
`adapters` lists the engines that are covered. Your own needs @tracer.builds and @tracer.runs.
Each command has a --help of its own.

`run` also reads options from TRACER_OPTIONS, and from [tool.op-tracer] in pyproject.toml.
TRACER=1 in the environment traces any Python process, with the options in TRACER_OPTIONS.
TRACER=0 turns all tracing off."""
_PYTHONS_FLAGS = ("-X", "-W", "-O", "-B", "-u", "-i")  # the common ones


def main() -> None:
    """Runs the command in `sys.argv`."""
    try:
        match sys.argv[1:]:
            case ["run", *words]:
                program = _start_tracing(words)
            case [command, *words]:
                raise SystemExit(_run_other_command(command, words))
            case _:
                raise UsageError("no command given; try 'python -m tracer run script.py' or --help")
    except UsageError as error:
        print(f"tracer: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    program.run()  # it takes the process over, exit status included


def _start_tracing(words: list[str]) -> launch.Program:
    launcher = sys.orig_argv[: -len(words) - 1]
    flags, command = split_off_program(words)
    for flag in flags:
        if flag.startswith(_PYTHONS_FLAGS):
            raise UsageError(f"{flag} is an option of Python; put it before '-m tracer'")
    config.given_to_run.update(options_in(flags))
    options = config.options_for()
    program = _prepare_program(command)
    _leave_the_name_to_a_namesake(launcher, words)
    # Never stopped: threads and atexit handlers outlive the program's main code.
    started = config.start(options, StartedBy.COMMAND_LINE)
    if options.get("check_nan_inf") and not is_switched_off():
        atexit.register(_warn_if_nothing_was_checked, started._options, os.getpid())
    return program


def _warn_if_nothing_was_checked(options: Options, process: int) -> None:
    if options not in checked and os.getpid() == process:
        _faults.warn_once(
            "--check-nan-inf found nothing to check in this process. It covers Dask, PyTorch and "
            "the executor; for eager NumPy use np.seterr(all='raise'), and for JAX set JAX_DEBUG_NANS=1"
        )


def _run_other_command(command: str, words: list[str]) -> int:
    """Returns the exit status. Their modules are imported only now, so that `run` starts sooner."""
    if command in ("-h", "--help"):
        print(_USAGE)
        return 0
    if command == "--version":
        print(f"op-tracer {__version__} ({CORE_NAME.capitalize()} core)")
        return 0
    if command == "adapters":
        with tracers_imports():
            from .listing import list_adapters

            parser = Parser(command, "[NAME...]", "Lists each adapter, and whether it fits its engine.")
            parser.add_argument("names", nargs="*", metavar="NAME", help="an adapter, or a module with one")
            names = parser.read(words)["names"]
        return list_adapters(names)
    if command == "report":
        with tracers_imports():
            from .summary import summarise

            parser = Parser(command, "FILE...", "Shows each origin once, with its count and times.")
            parser.add_argument("files", nargs="*", metavar="FILE", help="a file that --report wrote")
            summarise(parser.read(words)["files"])
        return 0
    if command in FLAGS or command.startswith(("-m", "-c")) or command.endswith(".py"):
        raise UsageError(f"'run' must come before {command!r}")
    raise unknown("command", command, ["run", "report", "adapters", "--version"])


def _prepare_program(words: list[str]) -> launch.Program:
    match words:
        case [] | ["--"]:
            raise UsageError("nothing to run; give a script or -m module after the options")
        case ["-m"]:
            raise UsageError("-m needs a value: -m module")
        case ["-c"]:
            raise UsageError("-c needs a value: -c code")
        case ["-m", module, *args]:
            return launch.prepare_module(module, args)
        case ["-c", text, *args]:
            return launch.prepare_command(text, args)
        case [joined, *args] if joined.startswith(("-m", "-c")):
            return _prepare_program([joined[:2], joined[2:], *args])
        case ["-", *args]:
            if sys.stdin is None or sys.stdin.isatty():
                raise UsageError(
                    "'run -' reads the program from a pipe or a file; for a prompt use TRACER=1 python"
                )
            return launch.prepare_standard_input(args)
        case ["--", path, *args]:
            return launch.prepare_path(path, args)
        case _:
            return launch.prepare_path(_script_or_command(words[0]), words[1:])


def _script_or_command(name: str) -> str:
    """A name that is no file here may be a console script, first of all one of this interpreter's."""
    if re.fullmatch(r"python[\d.]*t?(\.exe)?", os.path.basename(name)) and not os.path.isdir(name):
        raise UsageError(f"leave out {name!r}: 'run' takes its place, as in 'run script.py'")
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
    beside_python = os.path.dirname(sys.executable)
    folders = [beside_python, os.path.join(beside_python, "Scripts"), *os.get_exec_path()]
    return shutil.which(name, os.R_OK | os.X_OK, os.pathsep.join(folders))


def _is_python_command(path: str) -> bool:
    with open(path, "rb") as file:
        start = file.read(512)
    if start.startswith(b"#!"):
        # With a long path, installers write a line of shell that starts Python.
        return b"python" in b"".join(start.splitlines()[:2])
    # On Windows a console script is an .exe that ends in a zip file, which Python can run as it is.
    return launch.is_import_root(path)


def _leave_the_name_to_a_namesake(launcher: list[str], words: list[str]) -> None:
    """`python -m tracer` has taken that name. If the program needs it, start again as `_op_tracer`."""
    ours = sys.modules.get("tracer")
    theirs = machinery.PathFinder.find_spec("tracer", sys.path[:1])
    if ours is None or theirs is None or theirs.origin is None:
        return
    if os.path.realpath(theirs.origin) == os.path.realpath(ours.__file__ or ""):
        return
    # On Windows, exec starts another process, and the caller would not wait for it.
    if os.name == "posix" and launcher[-1:] in (["tracer"], ["-mtracer"]):
        module = launcher[-1].replace("tracer", "_op_tracer.__main__")
        os.execv(sys.executable, [sys.executable, *launcher[1:-1], module, "run", *words])
    print(f"tracer: 'python -m tracer' hides {theirs.origin}; use 'op-tracer run'", file=sys.stderr)
