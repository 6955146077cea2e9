"""When deferred work fails, show the line that built it.

Importing this package loads as little as it can: every module that it imported would slow each
start, and would hide a file of the same name in the traced program.

PYTEST_DONT_REWRITE, or pytest warns when the tracer was imported before it.
"""

from time import time as _now

from . import _core, _faults
from ._marks import builds, runs
from ._notebook import load_ipython_extension as load_ipython_extension
from ._notebook import unload_ipython_extension as unload_ipython_extension
from ._options import Options, options
from ._origin import Origin
from ._probes import Adapter, Probe, Resumes, Spawns
from ._report import Report, attach, explain
from ._running import running
from ._trace import trace

__version__ = "0.1.0"
__all__ = [
    "Adapter",
    "Options",
    "Origin",
    "Probe",
    "Report",
    "Resumes",
    "Spawns",
    "attach",
    "builds",
    "capture",
    "explain",
    "options",
    "origin_of",
    "running",
    "runs",
    "trace",
]

_IMPORTED_AT = _now()
_core.core.configure(Origin, _faults.probe_broke, _faults.op_is_homeless)
capture = _core.core.capture
origin_of = _core.core.origin_of
