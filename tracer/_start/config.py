"""Options from outside the program. Flags win over TRACER_OPTIONS, which wins over pyproject.toml."""

from __future__ import annotations

import os
import re
from typing import Any

from .._render.advice import StartedBy
from .._render.settings import is_switched_off
from .._shadows import tracers_imports
from . import environment
from .flags import FLAGS, UsageError, flags_for, nearest, options_in
from .trace import trace

_TABLE = "op-tracer"
_KEYS = [flag.removeprefix("--") for flag in FLAGS if not flag.startswith("--no-")]

given_to_run: dict[str, Any] = {}  # they also hold for pytest or IPython, if that is the program


def options_for(folder: str = os.curdir) -> dict[str, Any]:
    """Those of the project that has this folder, of the environment, and of `run` if it is in use."""
    if is_switched_off():
        return dict(given_to_run)
    path = _nearest_pyproject(folder)
    in_file = {} if path is None else _options_in_file(path)
    return in_file | environment.options_in_variable() | given_to_run


def start(options: dict[str, Any], started_by: StartedBy) -> trace:
    """Starts a trace with options that were read from flags or from the file."""
    options = dict(options)
    reaches_subprocesses = options.pop("subprocesses", False)
    try:
        if str(options.get("report")).endswith(".py"):
            raise UsageError(f"--report would write into {options['report']}; give it a file for reports")
        new = trace(**options)._as_started_by(started_by)
        if reaches_subprocesses:
            environment.pass_on(options)
        return new.start()
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(str(error)) from None


def _nearest_pyproject(folder: str) -> str | None:
    try:
        folder = os.path.abspath(folder)
    except FileNotFoundError:  # the working folder has been deleted
        return None
    while True:
        path = os.path.join(folder, "pyproject.toml")
        if os.path.isfile(path):
            return path
        if os.path.dirname(folder) == folder:
            return None
        folder = os.path.dirname(folder)


def _options_in_file(path: str) -> dict[str, Any]:
    try:
        options = options_in(flags_for(_checked(_table_in(path))))
    except (OSError, ValueError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from None
    if options.get("report"):
        options["report"] = os.path.join(os.path.dirname(path), options["report"])
    return options


def _table_in(path: str) -> object:
    with open(path, "rb") as file:
        content = file.read()
    # A file that does not name us is not ours to judge. One in UTF-16 does, with nulls between the letters.
    if not re.search(rb"(?i)op[-_]?tracer|\[tool\.tracer\]", content.replace(b"\0", b"")):
        return {}
    with tracers_imports():
        import tomllib  # only a project that names us pays for this import

        try:
            document = tomllib.loads(content.decode("utf-8-sig"))
        except UnicodeDecodeError:
            raise UsageError("it is not UTF-8, as TOML must be; save it again in that encoding") from None
    tools = document.get("tool", {})
    if not isinstance(tools, dict):
        raise UsageError("tool must be a table")
    if _TABLE not in tools:
        _refuse_a_misnamed_table(document)
    return tools.get(_TABLE, {})


def _refuse_a_misnamed_table(document: dict[str, Any]) -> None:
    """Its options would be ignored in silence. A `tracer` with other keys may be another tool's."""
    tables = dict(document)
    for parent in ("tool", "tools"):
        if isinstance(document.get(parent), dict):
            tables |= {f"{parent}.{name}": table for name, table in document[parent].items()}
    for name, table in tables.items():
        is_near = re.fullmatch(r"(?i)(tools?\.)?(op[-_]?)?tracer", name) and isinstance(table, dict)
        if not is_near or not table:
            continue
        if "op" in name.lower() or all(key.replace("_", "-") in _KEYS for key in table):
            raise UsageError(f"the table is named [tool.{_TABLE}], not [{name}]")


def _checked(table: object) -> dict[str, Any]:
    """The table under the names of the options. The values are checked further as flags."""
    if not isinstance(table, dict):
        raise UsageError(f"tool.{_TABLE} must be a table")
    options = {}
    for written, value in table.items():
        key = written.replace("_", "-")
        if key not in _KEYS:
            likely = nearest(key, _KEYS)
            advice = f"did you mean {likely}?" if likely else f"the keys are {', '.join(_KEYS)}"
            raise UsageError(f"unknown key {written!r} in [tool.{_TABLE}]; {advice}")
        expected = _kind_expected_instead(key, value)
        if expected is not None:
            raise UsageError(f"{written} in [tool.{_TABLE}] must be {expected}, not {value!r}")
        options[key.replace("-", "_")] = value
    return options


def _kind_expected_instead(key: str, value: object) -> str | None:
    flag = FLAGS[f"--{key}"]
    if key == "notes":
        fits, kind = type(value) is bool or value in ("printed", "attached"), '"printed", "attached" or false'
    elif key == "context":
        fits, kind = type(value) is int, "a whole number"
    elif "metavar" not in flag:
        fits, kind = type(value) is bool, "true or false"
    elif "action" in flag:
        items = value if isinstance(value, list) else [value]
        fits, kind = all(type(item) is str for item in items), "a list of strings"
    elif type(value) is str and re.search(r"[\b-\r]", value):
        # In double quotes, TOML reads the \t of C:\temp as a tab.
        fits, kind = False, "in single quotes if it has backslashes"
    else:
        fits, kind = type(value) is str, "a string"
    return None if fits else kind
