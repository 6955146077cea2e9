"""The fixed table of pure ops.

A saved graph names its ops by these keys alone, and may come from a stranger. So a key never changes,
and no op that passes `check_pure` writes to memory or disk, calls an argument, or reads an attribute
of the file's choosing.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..graph.nodes import Kernel


def _names(text: str) -> list[str]:
    return text.split()


# NumPy hands these over only when they are called with `like=`.
CREATORS = _names("""
    arange array asanyarray asarray ascontiguousarray asfortranarray empty eye full identity ones require
    tri zeros
""")

# A name that the installed NumPy lacks is skipped.
_FUNCTIONS = {
    np: CREATORS
    + _names("""
        all allclose amax amin angle any append argmax argmin argpartition argsort argwhere around
        array_equal array_equiv array_split astype atleast_1d atleast_2d atleast_3d average bincount block
        broadcast_arrays broadcast_to busday_count busday_offset can_cast choose clip column_stack
        common_type compress concatenate convolve copy corrcoef correlate count_nonzero cov cross cumprod
        cumsum cumulative_prod cumulative_sum datetime_as_string delete diag diag_indices_from diagflat
        diagonal diff digitize dot dsplit dstack ediff1d einsum einsum_path empty_like expand_dims extract
        fix flatnonzero flip fliplr flipud full_like geomspace gradient histogram histogram2d
        histogram_bin_edges histogramdd hsplit hstack i0 imag in1d inner insert interp intersect1d
        is_busday isclose iscomplex iscomplexobj isin isneginf isposinf isreal isrealobj ix_ kron lexsort
        linspace logspace matrix_transpose max mean median meshgrid min min_scalar_type minmax moveaxis
        nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanpercentile
        nanprod nanquantile nanstd nansum nanvar ndim nonzero ones_like outer packbits pad partition
        percentile piecewise poly polyadd polyder polydiv polyfit polyint polymul polysub polyval prod ptp
        quantile ravel ravel_multi_index real real_if_close repeat reshape resize result_type roll
        rollaxis roots rot90 round searchsorted select setdiff1d setxor1d shape sinc size sort
        sort_complex split squeeze stack std sum swapaxes take take_along_axis tensordot tile top_k trace
        transpose trapezoid tril tril_indices_from trim_zeros triu triu_indices_from union1d unique
        unique_all unique_counts unique_inverse unique_values unpackbits unravel_index unstack unwrap
        vander var vdot vsplit vstack where zeros_like
    """),
    np.linalg: _names("""
        cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv lstsq matmul matrix_norm
        matrix_power matrix_rank matrix_transpose multi_dot norm outer pinv qr slogdet solve svd svdvals
        tensordot tensorinv tensorsolve trace vecdot vector_norm
    """),
    np.fft: _names("""
        fft fft2 fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft rfft2 rfftn
    """),
    np.lib.scimath: _names("arccos arcsin arctanh log log10 log2 logn power sqrt"),
    np.lib.stride_tricks: ["sliding_window_view"],
}

UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer")

_METHODS = _names("""
    all any argmax argmin argpartition argsort astype byteswap choose clip compress conj conjugate copy
    cumprod cumsum diagonal dot flatten max mean min nonzero prod ravel repeat reshape round searchsorted
    squeeze std sum swapaxes take trace transpose var view
""")

_ATTRIBUTES = _names("T dtype imag itemsize mT nbytes ndim real shape size")

_OPERATORS: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "add": np.add,
    "and_": np.bitwise_and,
    "eq": np.equal,
    "floordiv": np.floor_divide,
    "ge": np.greater_equal,
    "gt": np.greater,
    "invert": np.invert,
    "le": np.less_equal,
    "lshift": np.left_shift,
    "lt": np.less,
    "matmul": np.matmul,
    "mod": np.remainder,
    "mul": np.multiply,
    "ne": np.not_equal,
    "neg": np.negative,
    "or_": np.bitwise_or,
    "pos": np.positive,
    "pow": np.power,
    "rshift": np.right_shift,
    "sub": np.subtract,
    "truediv": np.divide,
    "xor": np.bitwise_xor,
}

# These also have a form such as `+=`, which writes nothing.
_UPDATES = _names("add and floordiv lshift mod mul or pow rshift sub truediv xor")

# Functions and methods that always allocate their result. Some that seem to do so do not: astype, conj,
# diff, einsum and round can each return their input or a view of it.
_FRESH = frozenset(
    _names("""
        all amax amin any argmax argmin argsort clip column_stack concatenate copy cumprod cumsum det dot
        dstack flatten full_like hstack inner inv matmul max mean min norm ones_like outer prod repeat
        solve sort stack std sum take tensordot var vstack zeros_like
    """)
)


def _pack_list(*items: Any) -> list[Any]:
    return list(items)


def _pack_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def _pack_dict(*keys_and_values: Any) -> dict[Any, Any]:
    return dict(zip(keys_and_values[::2], keys_and_values[1::2], strict=True))


def _unpack(values: Iterable[Any], expected: int) -> tuple[Any, ...]:
    items = tuple(values)
    if len(items) != expected:
        problem = "too many" if len(items) > expected else "not enough"
        raise ValueError(f"{problem} values to unpack (expected {expected}, got {len(items)})")
    return items


def _keeping_dtype(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """An update in place keeps the array's dtype. Where NumPy would refuse that, the result keeps its own."""

    def update(target: Any, other: Any) -> Any:
        result = operation(target, other)
        if not (isinstance(target, np.ndarray) and isinstance(result, np.ndarray) and target.ndim):
            return result
        if target.dtype.kind in "iufc" and np.can_cast(result.dtype, target.dtype, "same_kind"):
            return result.astype(target.dtype, copy=False)
        return result

    return update


def _like_ufunc(ufunc: np.ufunc, function: Callable[..., Any], key: str) -> Kernel:
    elementwise = ufunc.signature is None and ufunc.nout == 1
    return Kernel(ufunc.__name__, function, key=key, ufunc=ufunc if elementwise else None, fresh=True)


def _ufunc_kernels() -> Iterator[Kernel]:
    # NumPy comes last, so that a ufunc that both modules export is known by its main name.
    modules = {u: m for m in (np.strings, np) for u in vars(m).values() if isinstance(u, np.ufunc)}
    for ufunc, module in modules.items():
        key = f"{module.__name__}.{ufunc.__name__}"
        yield _like_ufunc(ufunc, ufunc, key)
        for method in UFUNC_METHODS:
            yield Kernel(
                f"{ufunc.__name__}.{method}", getattr(ufunc, method), key=f"{key}.{method}", fresh=True
            )


def _kernels() -> Iterator[Kernel]:
    yield from _ufunc_kernels()
    for module, names in _FUNCTIONS.items():
        for name in names:
            function = vars(module).get(name)
            if function:
                yield Kernel(name, function, key=f"{module.__name__}.{name}", fresh=name in _FRESH)
    for name, ufunc in _OPERATORS.items():
        yield _like_ufunc(ufunc, getattr(operator, name), f"operator.{name.rstrip('_')}")
        if name.rstrip("_") in _UPDATES:
            yield _like_ufunc(ufunc, _keeping_dtype(getattr(operator, name)), f"update.{name.rstrip('_')}")
    for name in _METHODS:
        yield Kernel(name, None, key=f"method.{name}", fresh=name in _FRESH)
    for name in _ATTRIBUTES:
        yield Kernel(name, operator.attrgetter(name), key=f"attribute.{name}")
    yield Kernel("getitem", operator.getitem, key="operator.getitem")
    yield Kernel("divmod", divmod, key="operator.divmod", fresh=True)
    yield Kernel("round", round, key="operator.round")
    yield Kernel("list", _pack_list, key="pack.list")
    yield Kernel("tuple", _pack_tuple, key="pack.tuple")
    yield Kernel("dict", _pack_dict, key="pack.dict")
    yield Kernel("slice", slice, key="pack.slice")
    yield Kernel("unpack", _unpack, key="unpack")
    yield Kernel("asarray", np.copy, key="constant", fresh=True)


KERNELS: dict[str, Kernel] = {kernel.key: kernel for kernel in _kernels() if kernel.key}

# The key of each ufunc and function that NumPy may hand over.
KEY_OF: dict[object, str] = {k.function: key for key, k in KERNELS.items() if key.startswith("numpy.")}


@lru_cache(maxsize=1024)
def kernel_for(key: str, keywords: tuple[str, ...] = ()) -> Kernel:
    """The op named `key`, whose last arguments are passed as `keywords`. KeyError if there is none."""
    kernel = KERNELS[key]
    if not keywords:
        return kernel
    return replace(kernel, keywords=keywords, ufunc=None)
