"""`python -m tracer adapters`: each adapter, its engine's version, and whether its probes fit."""

from __future__ import annotations

import sys
import warnings
from importlib import import_module
from importlib.util import find_spec

from .. import _faults
from .._probes import Adapter, Armed
from .._trace import trace
from . import BUILT_IN, BuiltIn, choose


def list_adapters(names: list[str]) -> int:
    """Returns the exit status."""
    try:
        adapters = choose(tuple(names) or None)
    except ValueError as error:
        print(f"tracer: {error}", file=sys.stderr)
        return 2
    width = max(len(adapter.name) for adapter in [*BUILT_IN.values(), *adapters])
    print(f"{'adapter':{width}}  {'engine':14}  probes")
    misfits = 0
    for adapter in adapters:
        version, verdict = _examine(adapter)
        misfits += verdict.startswith("do not fit")
        print(f"{adapter.name:{width}}  {version:14}  {verdict}", flush=True)
    return 1 if misfits else 0


def _examine(given: Adapter | BuiltIn) -> tuple[str, str]:
    version, adapter = "", given
    _faults.said.clear()
    with warnings.catch_warnings(action="ignore"), trace(adapters="none", signals=False):
        if isinstance(given, BuiltIn):
            if find_spec(given.engine) is None:
                return "not installed", "-"
            import_module(given.engine)
            standard = given.engine.partition(".")[0] in sys.stdlib_module_names
            version = f"Python {sys.version.split()[0]}" if standard else given.engine_version()
            adapter = given.load() or given
        absent = _try_out(adapter) if isinstance(adapter, Adapter) else []
    if _faults.said:
        return version, f"do not fit: {min(_faults.said)}"
    return version, f"fit, but {', '.join(absent)} cannot be imported" if absent else "fit"


def _try_out(adapter: Adapter) -> list[str]:
    """Arms every probe, and returns the modules that are missing."""
    absent = []
    for module in dict.fromkeys(probe._module for probe in adapter.probes):
        try:
            import_module(module)
        except ImportError:
            absent.append(module)
    Armed(adapter).disarm()
    return absent
