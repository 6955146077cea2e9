"""`python -m tracer adapters`: each adapter, its engine's version, and whether its probes fit."""

from __future__ import annotations

import sys
import warnings
from importlib import import_module
from importlib.util import find_spec

from .. import _faults
from .._probes import registry
from .._probes.arming import Armed, version_of
from .._probes.registry import Offer
from .flags import UsageError
from .trace import trace

_UNFIT = "do not fit"


def list_adapters(names: list[str]) -> int:
    """Returns the exit status."""
    try:
        offers = registry.choose(names)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if not names or registry.DEFAULT in names:
        offers = registry.offered() + offers
    width = max(len(offer.name) for offer in [*registry.offered(), *offers])
    print(f"{'adapter':{width}}  {'engine':14}  probes")
    status = 0
    for offer in offers:
        _faults.said.clear()
        with warnings.catch_warnings(action="ignore"), trace(adapters="none", signals=False):
            version, verdict = _examine(offer)
        if verdict.startswith(_UNFIT):
            status = 1
        print(f"{offer.name:{width}}  {version:14}  {verdict}", flush=True)
    return status


def _examine(offer: Offer) -> tuple[str, str]:
    if offer.engine is None:
        return "", _try_out(offer)
    package = offer.engine.partition(".")[0]
    if find_spec(package) is None or find_spec(offer.engine) is None:
        return "not installed", "-"
    import_module(offer.engine)
    if package in sys.stdlib_module_names:
        return f"Python {sys.version.split()[0]}", _try_out(offer)
    return version_of(package), _try_out(offer)


def _try_out(offer: Offer) -> str:
    """Arms the adapter, and imports each module that it waits for."""
    armed = Armed(offer, on_change=lambda _: None)
    armed.arm()
    absent = []
    for module in armed.missing_modules():
        try:
            import_module(module)
        except ImportError:
            absent.append(module)
    armed.disarm()
    if _faults.said:
        return f"{_UNFIT}: {min(_faults.said)}"
    verdict = "fit"
    if armed.left_out:
        verdict += f", without {len(armed.left_out)} optional"
    if absent:
        verdict += f", but {', '.join(absent)} cannot be imported"
    return verdict
