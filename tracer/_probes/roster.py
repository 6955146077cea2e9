"""The adapters at work, and what they say together about files, exceptions and ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .. import _faults, adapters
from .._capture.core import core
from .._capture.origin import Origin
from .._capture.tables import BoundedTable
from .._render.owners import Owners
from .._render.settings import in_force
from .._render.view import View
from . import imports, registry
from .adapter import Adapter, Unfinished
from .arming import Armed
from .registry import Offer

armed: dict[Adapter | str, Armed] = {}  # by the source of each offer
# Those that an engine's import woke. Its frames stay hidden, and its ops known, after the trace has stopped.
_woken: dict[Offer, Adapter] = {}
_untraced: dict[str, Armed] = {}
_views: BoundedTable[tuple[object, ...], View] = BoundedTable(8)  # each has its answers on origins


def arm_only(offers: Iterable[Offer], on_change: Callable[[], None]) -> None:
    """`on_change` is called as an adapter wakes or steps aside. The caller must call it afterwards too."""
    is_starting = True

    def changed(each: Armed) -> None:
        if is_starting and each.is_active and each.adapter is _woken.get(each.offer):
            return  # an earlier trace has woken it, so the view has its packages already
        if isinstance(each.offer.source, str):
            _woken.pop(each.offer, None)
            if each.is_active and each.adapter is not None:
                _woken[each.offer] = each.adapter
        on_change()

    wanted = {offer.source: offer for offer in offers}
    for source in [source for source in armed if source not in wanted]:
        armed.pop(source).disarm()
    for source, offer in wanted.items():
        if source not in armed:
            armed[source] = Armed(offer, changed)
            armed[source].arm()
        else:
            armed[source].follow_options()
    is_starting = False


def view(hide: Iterable[str], show: tuple[str, ...], full: bool, context: int) -> View:
    engines = set(hide)
    installed_engines = {*adapters.TOOLS, *adapters.WOKEN_BY.values()}
    for adapter in _given():
        engines.update(adapter._packages)
    for adapter in list(_woken.values()):
        installed_engines.update(adapter._packages)
        if adapter.probes:
            engines.update(adapter._packages[:1])  # its probes vouch for it, wherever it lies
            engines.update(name for name in adapter.hide if "." in name)  # parts of a library
    for adapter in _known():
        engines.update(_modules_of_hooks(adapter))
    own_work = frozenset(name for adapter in _known() for name in adapter._own_work)

    key = frozenset(engines), frozenset(installed_engines), own_work, show, full, context
    known = _views.get(key)
    if known is None:
        known = _views[key] = View(
            Owners(engines, installed_engines, own_work, show), adapters.RUNNERS, full, context
        )
    return known


def control_flow() -> frozenset[str]:
    return frozenset(adapters.CONTROL_FLOW).union(*(adapter._control_flow for adapter in _known()))


def origin_of(op: object, /) -> Origin | None:
    """The Origin of an op, or None."""
    origin = core.stored_origin(op)
    if origin is not None or type(op).__module__ == "builtins":
        return origin
    for adapter in _known():
        if adapter._find_origin is not None:
            try:
                origin = adapter._find_origin(op)
            except Exception as error:
                _faults.broke(f"find_origin of {adapter.name}", error)
            if origin is not None:
                return origin
    return None


def unfinished_work() -> list[Unfinished]:
    return [work for adapter in _at_work() if adapter._pending for work in adapter._pending()]


def update_bases() -> None:
    may_continue = not in_force().is_tracing or any(adapter._continues for adapter in _at_work())
    core.find_bases_with(_find_base if may_continue else None)


def _armed_without_a_trace() -> list[Armed]:
    for name in adapters.NEED_NO_TRACE:
        if name not in _untraced and imports.is_loaded(adapters.WOKEN_BY[name]):
            (offer,) = registry.choose([name])
            _untraced[name] = Armed(offer, on_change=lambda _: None)
            _untraced[name].arm()
    return list(_untraced.values())


def _find_base() -> Origin | None:
    """What the whole current stack continues."""
    for each in list(armed.values()) if in_force().is_tracing else _armed_without_a_trace():
        if each.is_active and each.adapter is not None and each.adapter._continues is not None:
            try:
                base = each.adapter._continues()
                if base is not None:
                    return base if isinstance(base, Origin) else core.capture_at(base)
            except RecursionError:
                pass
            except Exception as error:
                each.broke(error)
    return None


def _at_work() -> list[Adapter]:
    return [each.adapter for each in list(armed.values()) if each.is_active and each.adapter is not None]


def _given() -> list[Adapter]:
    """Those that the program asked for, and so meant for whatever has their packages' names."""
    return [*registry.registered.values(), *(source for source in list(armed) if isinstance(source, Adapter))]


def _known() -> list[Adapter]:
    return [*_given(), *_woken.values()]


def _modules_of_hooks(adapter: Adapter) -> list[str]:
    """An engine calls its own hooks past the guard that hides a handler, so their module is hidden whole.

    Not if it is the program's main module, or is the tracer's and so is hidden anyway.
    """
    module = getattr(adapter._start, "__module__", None)
    if not isinstance(module, str) or module == "__main__" or module.startswith(adapters.__name__):
        return []
    return [module]
