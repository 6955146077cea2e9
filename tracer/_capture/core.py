"""Chooses the capture core: the C extension if it fits this interpreter, or else its Python twin."""

import os
from typing import TYPE_CHECKING

from .. import _faults


def _native() -> object:
    from . import native  # type: ignore[attr-defined]

    class Sample:
        def __init__(self) -> None:
            self.fits = native.frames_fit()

    # The sample stack has each kind of frame: a generator's, a function's and the shim of a C call.
    if not all(Sample().fits for _ in range(1)):
        raise ImportError("the C core was compiled for other interpreter frames than these")
    sample = ValueError()
    sample.add_note("sample")
    if native.state_of(sample) is not None:
        raise ImportError("this interpreter uses the field of an exception that the C core needs")
    return native


def _choose(wanted: str) -> tuple[str, object]:
    if wanted not in ("", "c", "python"):
        raise ImportError(f"TRACER_CORE must be 'c' or 'python', not {wanted!r}")
    if wanted != "python":
        try:
            return "c", _native()
        except ImportError as error:
            if wanted == "c":
                raise ImportError(
                    f"TRACER_CORE=c, but the C core cannot be used ({error}); "
                    "reinstall op-tracer with a C compiler and the Python headers"
                ) from None
    from . import twin

    return "python", twin


if TYPE_CHECKING:
    from . import twin as core

    CORE_NAME: str
else:
    CORE_NAME, core = _choose(os.environ.get("TRACER_CORE", ""))

core.configure(_faults.probe_broke, _faults.op_is_unfit)

__all__ = ["CORE_NAME", "core"]
