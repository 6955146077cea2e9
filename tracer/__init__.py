"""When deferred work fails, show the line that built it.

Importing this package loads as little as it can: every module that it imported would slow each
start, and would hide a file of the same name in the traced program.

PYTEST_DONT_REWRITE, or pytest warns when the tracer was imported before it.
"""

from ._capture.core import core as _core
from ._capture.origin import Origin
from ._capture.running import running
from ._capture.tables import BoundedTable, WeakTable
from ._engines.adapter import Adapter, Probe, Puts, Resumes, Spawns, Takes
from ._engines.marks import builds, runs
from ._engines.pending import pending
from ._engines.roster import origin_of
from ._faults import TracerWarning
from ._reports.attach import Blame, attach
from ._reports.report import Report, explain
from ._reports.settings import options, owner_of
from ._start.notebook import load_ipython_extension as load_ipython_extension
from ._start.notebook import unload_ipython_extension as unload_ipython_extension
from ._start.options import Options
from ._start.trace import register, trace

__version__ = "0.2.0"
__all__ = [
    "Adapter",
    "Blame",
    "BoundedTable",
    "Options",
    "Origin",
    "Probe",
    "Puts",
    "Report",
    "Resumes",
    "Spawns",
    "Takes",
    "TracerWarning",
    "WeakTable",
    "attach",
    "builds",
    "capture",
    "explain",
    "options",
    "origin_of",
    "owner_of",
    "pending",
    "register",
    "running",
    "runs",
    "set_origin",
    "trace",
]

capture = _core.capture
set_origin = _core.set_origin
