"""When deferred work fails, show the line that built it.

PYTEST_DONT_REWRITE, or pytest warns when the tracer was imported before it.
"""

from ._shadows import tracers_imports as _tracers_imports

with _tracers_imports():
    from ._blame.blame import Blame
    from ._blame.lookup import explain
    from ._blame.report import Report
    from ._capture.core import core as _core
    from ._capture.origin import Origin
    from ._capture.running import running
    from ._capture.tables import BoundedTable, WeakTable
    from ._faults import TracerWarning
    from ._probes.adapter import Adapter, Probe, Puts, Resumes, Spawns, Takes
    from ._probes.attach import attach
    from ._probes.marks import builds, runs
    from ._probes.pending import pending
    from ._probes.places import Place
    from ._probes.roster import origin_of
    from ._render.settings import owner_of
    from ._start.notebook import load_ipython_extension as load_ipython_extension
    from ._start.notebook import unload_ipython_extension as unload_ipython_extension
    from ._start.options import Options, options
    from ._start.trace import register, trace

__version__ = "0.3.0"
__all__ = [
    "Adapter",
    "Blame",
    "BoundedTable",
    "Options",
    "Origin",
    "Place",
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
