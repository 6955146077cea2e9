"""The arguments with which an op of the catalog would write to memory or run Python code."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from ..graph.nodes import Kernel
from .call import Call
from .refusals import Refusal

# Where `out` stands among the positional arguments; the array of a method is argument 0. The table is
# written out because older NumPy has no signatures for what it implements in C.
_NAMES_BY_OUT_POSITION = {
    1: "conj conjugate fix isneginf isposinf",
    2: """all amax amin any argmax argmin around choose concatenate dot max median min minmax nanargmax
          nanargmin nanmax nanmedian nanmin outer ptp round stack""",
    3: """clip compress cumprod cumsum mean nancumprod nancumsum nanmean nanpercentile nanprod nanquantile
          nanstd nansum nanvar percentile prod quantile std sum take var""",
    4: "fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn is_busday rfft rfft2 rfftn",
    5: "busday_count trace",
    6: "busday_offset",
}
_OUT_POSITIONS: dict[str, tuple[int, ...]] = {
    **{name: (position,) for position, names in _NAMES_BY_OUT_POSITION.items() for name in names.split()},
    # Of ufuncs.
    "reduce": (3,),
    "accumulate": (3,),
    "reduceat": (4,),
    # Documented as (axis, out), yet an ndarray reads them as (axis, dtype, out).
    "method.all": (2, 3),
    "method.any": (2, 3),
}


class _Flag(NamedTuple):
    position: int
    name: str
    harmless: bool


# Flags that let an op change its input.
_IN_PLACE_FLAGS = {
    "method.byteswap": _Flag(1, "inplace", harmless=False),
    "numpy.nan_to_num": _Flag(1, "copy", harmless=True),
    "numpy.median": _Flag(3, "overwrite_input", harmless=False),
    "numpy.nanmedian": _Flag(3, "overwrite_input", harmless=False),
    "numpy.percentile": _Flag(4, "overwrite_input", harmless=False),
    "numpy.nanpercentile": _Flag(4, "overwrite_input", harmless=False),
    "numpy.quantile": _Flag(4, "overwrite_input", harmless=False),
    "numpy.nanquantile": _Flag(4, "overwrite_input", harmless=False),
}


def _are_numbers(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(v, Number | np.generic) for v in values)


# A deferred argument counts as a callable, since it may turn out to be one.
_TAKES_CALLABLE: dict[str, Callable[[Call], bool]] = {
    "numpy.pad": lambda call: not isinstance(call.get(2, "mode", "constant"), str),
    "numpy.piecewise": lambda call: not _are_numbers(call.get(2, "funclist")),
}


def runs_python(key: str, call: Call) -> bool:
    return key in _TAKES_CALLABLE and _TAKES_CALLABLE[key](call)


def check_no_out(name: str, outs: Iterable[Any]) -> None:
    for out in outs:
        for target in out if isinstance(out, tuple) else (out,):
            if target is not None and target is not ...:  # `out=...` only asks for an array, not a scalar
                raise Refusal.WRITES_OUT.of(f"{name}() with out=")


def _positional_outs(kernel: Kernel, key: str, positional: Sequence[Any]) -> Sequence[Any]:
    if isinstance(kernel.function, np.ufunc):
        return positional[kernel.function.nin :]
    positions = _OUT_POSITIONS.get(key) or _OUT_POSITIONS.get(key.rpartition(".")[2], ())
    return [positional[position] for position in positions if position < len(positional)]


def check_pure(kernel: Kernel, args: Sequence[Any]) -> None:
    """Raise TypeError unless `Node(kernel, args)` would do nothing but return a value."""
    call = Call.from_flat(args, kernel.keywords)
    key = kernel.key
    if key is None or runs_python(key, call):
        raise Refusal.RUNS_PYTHON.of(f"{kernel.name}()")
    check_no_out(kernel.name, (call.named.get("out"), *_positional_outs(kernel, key, call.positional)))
    if key in _IN_PLACE_FLAGS:
        flag = _IN_PLACE_FLAGS[key]
        given = call.get(flag.position, flag.name, flag.harmless)
        if not isinstance(given, int | np.bool) or bool(given) != flag.harmless:
            raise Refusal.WRITES_OUT.of(f"{kernel.name}() with {flag.name}={not flag.harmless}")
