"""What `site` calls as Python starts, through `op-tracer.pth`.

Python 3.18 is due to stop running code from such files. To support it, ship an `op-tracer.start` too.
Every process of the installation may import this, traced or not, so it loads nothing that it can avoid.

PYTEST_DONT_REWRITE
"""

import os
import sys

# The values of TRACER. `tracer/_render/settings.py` has them too, but is not to be imported just for that.
ON = ("1", "true", "yes", "on")
OFF = ("0", "false", "no", "off")

has_run = False


def start() -> None:
    global has_run
    if has_run:
        return  # in a virtual environment, `site` reads each .pth file twice
    has_run = True
    switch = os.environ.get("TRACER", "").strip().lower()
    if switch in ON:
        with __import__("_op_tracer._shadows")._shadows.tracers_imports():
            environment = __import__("_op_tracer._start.environment")._start.environment
        environment.start()
    if switch not in OFF and _is_python_m_tracer_run():
        _warn_of_a_namesake()


def _is_python_m_tracer_run() -> bool:
    return sys.argv[:2] == ["-m", "run"] and sys.orig_argv[-len(sys.argv)] in ("tracer", "-mtracer")


def _warn_of_a_namesake() -> None:
    """If the project has its own `tracer`, Python runs that, and no other code of ours gets a word."""
    from importlib import machinery

    folders = sys.path if sys.flags.safe_path else ["", *sys.path]
    spec = machinery.PathFinder.find_spec("tracer", folders)
    if spec is None or spec.origin is None:
        return
    if not os.path.exists(os.path.join(os.path.dirname(spec.origin), "_start", "launch.py")):
        print(
            f"op-tracer: 'python -m tracer' runs {spec.origin} here; to trace a program, use 'op-tracer run'",
            file=sys.stderr,
        )
