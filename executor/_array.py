"""The deferred array: a handle on a node, with the surface of an ndarray."""

from __future__ import annotations

import itertools
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from opcode import EXTENDED_ARG, opmap
from types import FrameType
from typing import Any, NoReturn, Self

import numpy as np

from .graph.handle import Handle
from .graph.nodes import Kernel, Node, Result
from .graph.trees import Structure, unflatten
from .numpy_ops.catalog import KERNELS
from .numpy_ops.dispatch import ELEMENTWISE, function_node, ufunc_node
from .numpy_ops.operands import item_node, operand, pure_node
from .numpy_ops.refusals import Refusal
from .numpy_ops.results import Count, Layout, Several, layout_of
from .runtime.run import run
from .storage import from_bytes, to_bytes

type _Binary = Callable[[Array, Any], Array]

_DROPPED = (
    "this update made a new Array, which was never used; the old one is unchanged, also in a list or dict "
    "that holds it. Store the result, as in `params = [p - step for p in params]`"
)
_warned: dict[str, dict[Any, Any]] = {}  # the registry of each file, for "once for each line"


def _unary(name: str) -> Callable[[Array], Array]:
    kernel = KERNELS[f"operator.{name}"]

    def build(self: Array) -> Array:
        return Array(Node(kernel, (self._node,)))

    return build


def _binary(name: str) -> _Binary:
    kernel = KERNELS[f"operator.{name}"]

    def build(self: Array, other: Any) -> Array:
        return Array(Node(kernel, (self._node, operand(other))))

    return build


def _binary_and_reflected(name: str) -> tuple[_Binary, _Binary]:
    kernel = KERNELS[f"operator.{name}"]

    def build(self: Array, other: Any) -> Array:
        return Array(Node(kernel, (operand(other), self._node)))

    return _binary(name), build


def _update(name: str) -> _Binary:
    kernel = KERNELS[f"update.{name}"]

    def build(self: Array, other: Any) -> Array:
        original = weakref.ref(self)
        if type(self) is Updated and self._original is not None:
            original = self._original
        return Updated(Node(kernel, (self._node, operand(other))), original, sys._getframe(1))

    return build


def _method(name: str) -> Callable[..., Array]:
    key = f"method.{name}"

    def build(*args: Any, **kwargs: Any) -> Any:
        return _returned(pure_node(key, args, kwargs))

    return build


def _attribute(name: str) -> property:
    kernel = KERNELS[f"attribute.{name}"]
    return property(lambda self: _returned(Node(kernel, (self._node,))))


def _refused(subject: str, why: Refusal) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise why.of(subject)

    return refuse


class Array(Handle):
    """A value that is computed later. Operators, methods and NumPy functions on it build more of them."""

    __slots__ = ()

    def compute(
        self,
        feed: Mapping[Any, Any] | None = None,
        *,
        inline: bool = True,
        optimize: bool = True,
        check_nan_inf: bool | None = None,
    ) -> Any:
        """Run the ops that this array needs, and return its value. See `executor.run`."""
        return run(self, feed, inline=inline, optimize=optimize, check_nan_inf=check_nan_inf)

    def __repr__(self) -> str:
        # Where NumPy drops a refusal for its own message, as in np.zeros(x.shape), it quotes this.
        return f"<deferred Array: {self._node.op.name}, no value until .compute()>"

    def __format__(self, spec: str) -> str:
        if spec:
            raise Refusal.NEEDS_VALUE.of(f"The format {spec!r}")
        return repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without origins, since tracing must not change a pickle, and without recursion."""
        return from_bytes, (to_bytes(self),)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs and ufunc in ELEMENTWISE:  # the hot path: nothing to check
            return Array(Node(ELEMENTWISE[ufunc], tuple(map(operand, inputs))))
        return _returned(ufunc_node(ufunc, method, inputs, kwargs))

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        return _returned(function_node(function, args, kwargs))

    def __iter__(self) -> Iterator[Array]:
        return self._iterate_for(sys._getframe(1))

    def _iterate_for(self, caller: FrameType) -> Iterator[Array]:
        # For np.stack(x) and the like, NumPy iterates only to learn whom to hand the call to.
        in_numpy = caller.f_globals.get("__name__", "").startswith("numpy.")
        if in_numpy and caller.f_code.co_name.endswith("_dispatcher"):
            return iter((self,))
        raise Refusal.NEEDS_LENGTH.of("Iteration")

    __add__, __radd__ = _binary_and_reflected("add")
    __sub__, __rsub__ = _binary_and_reflected("sub")
    __mul__, __rmul__ = _binary_and_reflected("mul")
    __matmul__, __rmatmul__ = _binary_and_reflected("matmul")
    __truediv__, __rtruediv__ = _binary_and_reflected("truediv")
    __floordiv__, __rfloordiv__ = _binary_and_reflected("floordiv")
    __mod__, __rmod__ = _binary_and_reflected("mod")
    __pow__, __rpow__ = _binary_and_reflected("pow")
    __lshift__, __rlshift__ = _binary_and_reflected("lshift")
    __rshift__, __rrshift__ = _binary_and_reflected("rshift")
    __and__, __rand__ = _binary_and_reflected("and")
    __or__, __ror__ = _binary_and_reflected("or")
    __xor__, __rxor__ = _binary_and_reflected("xor")
    __iadd__ = _update("add")
    __isub__ = _update("sub")
    __imul__ = _update("mul")
    __itruediv__ = _update("truediv")
    __ifloordiv__ = _update("floordiv")
    __imod__ = _update("mod")
    __ipow__ = _update("pow")
    __ilshift__ = _update("lshift")
    __irshift__ = _update("rshift")
    __iand__ = _update("and")
    __ior__ = _update("or")
    __ixor__ = _update("xor")
    __lt__ = _binary("lt")
    __le__ = _binary("le")
    __gt__ = _binary("gt")
    __ge__ = _binary("ge")
    __eq__ = _binary("eq")  # type: ignore[assignment]
    __ne__ = _binary("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__  # so that a placeholder can be a key of `feed`
    __getitem__ = _binary("getitem")
    __neg__ = _unary("neg")
    __pos__ = _unary("pos")
    __abs__ = _unary("abs")
    __invert__ = _unary("invert")

    def __divmod__(self, other: Any) -> Any:
        return _returned(pure_node("operator.divmod", (self, other), {}))

    def __rdivmod__(self, other: Any) -> Any:
        return _returned(pure_node("operator.divmod", (other, self), {}))

    def __round__(self, ndigits: Any = None) -> Array:
        return Array(pure_node("operator.round", (self, ndigits), {}))

    @property
    def dtype(self) -> Array:
        kernel = KERNELS["attribute.dtype"]
        if self._node.op is kernel:  # given `dtype=x.dtype`, NumPy would follow .dtype without end
            raise Refusal.NEEDS_DTYPE.of("Use of a deferred dtype")
        return Array(Node(kernel, (self._node,)))

    T = _attribute("T")
    imag = _attribute("imag")
    itemsize = _attribute("itemsize")
    mT = _attribute("mT")
    nbytes = _attribute("nbytes")
    ndim = _attribute("ndim")
    real = _attribute("real")
    shape = _attribute("shape")
    size = _attribute("size")

    all = _method("all")
    any = _method("any")
    argmax = _method("argmax")
    argmin = _method("argmin")
    argpartition = _method("argpartition")
    argsort = _method("argsort")
    astype = _method("astype")
    byteswap = _method("byteswap")
    choose = _method("choose")
    clip = _method("clip")
    compress = _method("compress")
    conj = _method("conj")
    conjugate = _method("conjugate")
    copy = _method("copy")
    cumprod = _method("cumprod")
    cumsum = _method("cumsum")
    diagonal = _method("diagonal")
    dot = _method("dot")
    flatten = _method("flatten")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    nonzero = _method("nonzero")
    prod = _method("prod")
    ravel = _method("ravel")
    repeat = _method("repeat")
    reshape = _method("reshape")
    round = _method("round")
    searchsorted = _method("searchsorted")
    squeeze = _method("squeeze")
    std = _method("std")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    take = _method("take")
    trace = _method("trace")
    transpose = _method("transpose")
    var = _method("var")
    view = _method("view")

    __array__ = _refused("Conversion to an ndarray", Refusal.NEEDS_NDARRAY)
    __bool__ = _refused("A truth test", Refusal.NEEDS_TRUTH)
    __len__ = _refused("len()", Refusal.NEEDS_LENGTH)
    __contains__ = _refused("`in`", Refusal.NEEDS_VALUE)
    __index__ = _refused("Use as an index or a size", Refusal.NEEDS_NUMBER)
    __int__ = _refused("int()", Refusal.NEEDS_NUMBER)
    __float__ = _refused("float()", Refusal.NEEDS_NUMBER)
    __complex__ = _refused("complex()", Refusal.NEEDS_NUMBER)
    __setitem__ = _refused("Item assignment", Refusal.WRITES)
    __delitem__ = _refused("Item deletion", Refusal.WRITES)
    dumps = _refused("dumps()", Refusal.NEEDS_VALUE)
    item = _refused("item()", Refusal.NEEDS_VALUE)
    tobytes = _refused("tobytes()", Refusal.NEEDS_VALUE)
    tolist = _refused("tolist()", Refusal.NEEDS_VALUE)
    fill = _refused("fill()", Refusal.WRITES)
    partition = _refused("partition()", Refusal.WRITES)
    put = _refused("put()", Refusal.WRITES)
    resize = _refused("resize()", Refusal.WRITES)
    setfield = _refused("setfield()", Refusal.WRITES)
    setflags = _refused("setflags()", Refusal.WRITES)
    sort = _refused("sort()", Refusal.WRITES)
    dump = _refused("dump()", Refusal.WRITES_FILE)
    tofile = _refused("tofile()", Refusal.WRITES_FILE)


class Updated(Array):
    """The result of `x += y`, which only rebinds x. It warns if it goes unused while the old x is held."""

    __slots__ = ("_original", "_place", "_result")

    def __init__(self, node: Node, original: weakref.ref[Array], frame: FrameType) -> None:
        self._result, self._plans = node, None
        self._original: weakref.ref[Array] | None = original  # until it is used
        self._place = frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__")

    @property
    def _node(self) -> Node:  # type: ignore[override]
        self._original = None
        return self._result

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._original is not None and self._original() is not None and not is_finalizing():
            filename, line, module = self._place
            warnings.warn_explicit(
                _DROPPED, RuntimeWarning, filename, line, module, _warned.setdefault(filename, {})
            )


def _targets_being_unpacked(frame: FrameType) -> int | None:
    """The number of targets, if the frame is at a plain `a, b = ...`."""
    code, offset = frame.f_code.co_code, frame.f_lasti
    if code[offset] != opmap["UNPACK_SEQUENCE"]:
        return None
    count = [code[offset + 1]]
    while code[offset - 2] == EXTENDED_ARG:
        offset -= 2
        count.append(code[offset + 1])
    return int.from_bytes(count, "little")


class Unpackable(Array):
    """Results whose number is known only at run time, such as a shape.

    `rows, cols = ...` says how many the program expects, so it works, and the run checks the number.
    """

    __slots__ = ()

    def __getitem__(self, index: Any) -> Array:
        item = super().__getitem__(index)
        if isinstance(index, slice):
            return Unpackable(item._node)
        return item

    def _iterate_for(self, caller: FrameType) -> Iterator[Array]:
        count = _targets_being_unpacked(caller)
        if count is None:
            return super()._iterate_for(caller)
        checked = Node(KERNELS["unpack"], (self._node, count))
        return iter([Array(item_node(checked, index)) for index in range(count)])


def _returned(node: Node) -> Any:
    """What the program gets for a call: an Array, or NumPy's container with one for each result."""
    assert isinstance(node.op, Kernel)
    return _laid_out(node, layout_of(node.op, node.args))


def _laid_out(node: Node, layout: Layout) -> Any:
    if layout is Count.ONE:
        return Array(node)
    if isinstance(layout, Several):
        return layout.container([_laid_out(item_node(node, i), item) for i, item in enumerate(layout.items)])
    return Unpackable(node)


def result_arrays(node: Node, structure: Structure) -> Any:
    """What the program gets for a node that runs bodies: their containers, with an Array for each result."""
    return unflatten(structure, (Array(Node(Result(index), (node,))) for index in itertools.count()))
