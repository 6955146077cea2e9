"""The hooks on each watched code object, and the arguments that they name."""

from __future__ import annotations

from types import CodeType, FrameType
from typing import TYPE_CHECKING
from weakref import ref

from ..._compat import LOCALS_ARE_A_PROXY
from ..tables import WeakTable, evicting

if TYPE_CHECKING:
    from ..hook import Hook


NO_ARGUMENT, RESULT = -2, -1


class HookFields:
    """The base of `Hook`. In C it is the struct that holds the fields."""


sites: dict[int, tuple[Hook, ...]] = {}  # by id(code): equal code may be in different files
_watched: WeakTable[ref[CodeType]] = WeakTable()


def watch(code: CodeType, site: tuple[Hook, ...]) -> None:
    _watched[code] = evicting(code, sites, id(code))
    sites[id(code)] = site


def argument_of(frame: FrameType, index: int, starting: bool) -> object:
    code = frame.f_code
    if LOCALS_ARE_A_PROXY:
        return frame.f_locals.get(code.co_varnames[index])
    # Here f_locals refills the very dict that locals() gave to the function, which may have kept it.
    if not starting and ("locals" in code.co_names or "vars" in code.co_names):
        return None
    variables = frame.f_locals
    argument = variables.get(code.co_varnames[index])
    if starting:
        variables.clear()  # or it would keep the arguments alive until the call ends
    return argument
