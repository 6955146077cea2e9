"""Ordinary NumPy code builds a graph whose values and dtypes are NumPy's."""

import array
import copy
import functools
import operator
import warnings
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import overrides

import executor
from executor import Array, apply, asarray, placeholder
from executor.graph.nodes import Node
from executor.numpy_ops.catalog import KERNELS, KEY_OF, UFUNC_METHODS, kernel_for

SAMPLES = {
    "v": np.array([0.5, 2.0, 1.5, 3.0]),
    "w": np.array([1.0, 2.0, 4.0, 8.0], np.float32),
    "m": np.array([[4.0, 1.0, 0.5], [1.0, 3.0, 0.0], [0.5, 0.0, 2.0]]),
    "t": np.arange(8.0).reshape(2, 2, 2),
    "i": np.array([2, 0, 1, 2]),
    "b": np.array([True, False, True, True]),
    "u": np.array([1, 0, 3, 200], np.uint8),
    "c": np.array([1 + 2j, -3j]),
    "d": np.array(["2024-01-05", "2024-01-08"], "M8[D]"),
    "s": np.array(["ab", "C1"]),
}

# The arguments to try a function with, where `(m)` will not do.
ARGUMENTS = {
    "(v)": "cumulative_prod cumulative_sum diagflat trim_zeros vander",
    "(-v)": "arctanh log log10 log2",
    "(i)": "bincount ix_ polyder polyint",
    "(u)": "packbits unpackbits",
    "(d)": "datetime_as_string is_busday",
    "(v, w)": """allclose append array_equal array_equiv broadcast_arrays convolve correlate digitize dot
        histogram2d in1d inner intersect1d isclose isin kron linspace geomspace logspace logn meshgrid outer
        polyadd polydiv polymul polysub polyval power result_type searchsorted setdiff1d setxor1d union1d
        vdot vecdot""",
    "(m, m)": "cross lstsq matmul solve tensordot",
    "(m, 1)": """argpartition delete expand_dims full_like matrix_power nanpercentile nanquantile pad
        partition percentile quantile repeat roll rollaxis take tensorinv tile top_k""",
    "(t, 2)": "array_split dsplit hsplit split vsplit",
    "(m, 0, 1)": "clip insert moveaxis swapaxes",
    "([m, m])": "block column_stack concatenate dstack hstack multi_dot stack vstack",
    # Before 2.6, NumPy looks for an override among the items of their argument.
    "(v[:3])" if np.lib.NumpyVersion(np.__version__) >= "2.6.0" else "([v[0], v[1], v[2]])": "poly roots",
    "(b, v)": "compress extract",
    "(v, (1, 4))": "broadcast_to reshape resize",
    "('ij,jk', m, m)": "einsum einsum_path",
    "(v, np.float32)": "astype can_cast",
    "(d, d)": "busday_count",
    "(d, 1)": "busday_offset",
    "(i, [v, w, v])": "choose",
    "(v, w, v)": "interp",
    "(v, w, 1)": "polyfit",
    "(v, [b], [1, 2])": "piecewise",
    "([b], [v])": "select",
    "((i, i), (3, 3))": "ravel_multi_index",
    "(i, (2, 2))": "unravel_index",
    "(v, i, 0)": "take_along_axis",
    "(m, m[0])": "tensorsolve",
    "(v, 2)": "sliding_window_view",
    "(np.sum, 0, m)": "apply_along_axis",
    "(np.sum, m, [0])": "apply_over_axes",
    "(m).shape": "empty_like",
    "(3, like=m).shape": "empty",
    "(m.ndim, like=m)": "arange eye identity ones tri",
    "(3, like=m)": "zeros",
    "(m.shape, v[0], like=m)": "full",
    "(m, like=m)": "array asanyarray asarray ascontiguousarray asfortranarray require",
    "(np.add, m.shape, like=m)": "fromfunction",
}
ARGUMENTS_OF = {name: arguments for arguments, names in ARGUMENTS.items() for name in names.split()}

REFUSED = {
    **dict.fromkeys(["copyto", "fill_diagonal", "may_share_memory", "shares_memory"], "(m, m)"),
    **dict.fromkeys(["place", "put", "putmask"], "(v, b, w)"),
    **dict.fromkeys(["save", "savetxt", "savez", "savez_compressed"], "(path, m)"),
    **dict.fromkeys(["array2string", "array_repr", "array_str"], "(m)"),
    **dict.fromkeys(["fromfile", "genfromtxt", "loadtxt"], "(path, like=m)"),
    "put_along_axis": "(v, i, w, 0)",
    "frombuffer": "(b'', like=m)",
    "fromiter": "([], float, like=m)",
    "fromstring": "('1', sep=' ', like=m)",
}

MODULES = {"numpy", "numpy.linalg", "numpy.fft", "numpy.lib.scimath", "numpy.lib.stride_tricks"}
OVERRIDABLE = sorted(
    {
        f"{function.__module__}.{function.__name__}"
        for function in overrides.get_overridable_numpy_array_functions()
        if function.__module__ in MODULES and not function.__name__.startswith("_")
    }
)
UFUNCS = sorted((u for u in KEY_OF if isinstance(u, np.ufunc)), key=KEY_OF.get)


def evaluate(source, wrap, **extra):
    inputs = {name: wrap(value.copy()) for name, value in SAMPLES.items()}
    return eval(source, {"np": np, "numpy": np, **inputs, **extra})


def computed(deferred):
    if isinstance(deferred, Array):
        return deferred.compute()
    assert isinstance(deferred, list | tuple)
    return getattr(deferred, "_make", type(deferred))([computed(item) for item in deferred])


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | np.generic):
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert actual == expected


def assert_like_numpy(source, **extra):
    deferred = evaluate(source, asarray, **extra)
    value = computed(deferred)
    assert_same(value, evaluate(source, np.asarray, **extra))
    if isinstance(deferred, Array) and getattr(deferred._node.op, "fresh", False):
        args = [Array(arg).compute() for arg in deferred._node.args if isinstance(arg, Node)]
        assert not any(np.shares_memory(value, arg) for arg in args if isinstance(arg, np.ndarray))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("function", OVERRIDABLE)
def test_each_overridable_function_is_deferred_or_refused_on_purpose(function, tmp_path_factory):
    name = function.rpartition(".")[2]
    if name in REFUSED:
        path = tmp_path_factory.mktemp("refused") / "file"
        with pytest.raises(TypeError, match=rf"numpy\.{name}\(\) (writes|reads|needs|asks)"):
            evaluate(function + REFUSED[name], asarray, path=path)
        assert not list(path.parent.iterdir())
    else:
        assert_like_numpy(function + ARGUMENTS_OF.get(name, "(m)"))


def test_the_catalog_has_every_public_ufunc():
    assert {u for u in vars(np).values() if isinstance(u, np.ufunc)} <= set(UFUNCS)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=KEY_OF.get)
def test_each_ufunc_and_its_methods(ufunc):
    forms = {"f(x)"} if ufunc.nin == 1 else {"f(x, x)", "f.outer(x, x)", "f.reduceat(x, [0, 1])"}
    forms |= {"f.reduce(x)", "f.accumulate(x, 0)"}
    valid = 0
    with np.errstate(all="ignore"):
        for source in sorted(form.replace("x", sample) for form in forms for sample in "mids"):
            try:
                evaluate(source, np.asarray, f=ufunc)
            except (TypeError, ValueError, RuntimeError):
                continue
            assert_like_numpy(source, f=ufunc)
            valid += 1
    assert valid
    assert all(kernel_for(f"{KEY_OF[ufunc]}.{method}").fresh for method in UFUNC_METHODS)


@pytest.mark.parametrize("symbol", "+ - * / // % ** << >> & | ^ < <= > >= == !=".split(" "))
@pytest.mark.parametrize("other", ["(i + 1)", "2", "np.int16(2)", "np.arange(1, 5)", "[1, 2, 3, i[0]]"])
def test_binary_operators_on_both_sides(symbol, other):
    assert_like_numpy(f"(u + 1) {symbol} {other}")
    assert_like_numpy(f"{other} {symbol} (u + 1)")


@pytest.mark.parametrize(
    "source",
    """
    -v; +v; abs(c); ~b; m @ m; np.eye(3) @ m; [1, 2, 3] @ m; w * 2.5; np.float64(2) * w; w ** 0.5; s == 1
    divmod(v, 2); divmod(7, v); round(v[2]); round(v.mean(), 1); sum([v, w])
    v[1]; m[1:, ::-1]; m[..., None]; v[b]; v[i]; m[i, i]; v[: i[0]]; v[[i[0], 1]]; m[np.nonzero(m)]
    m.T; t.mT; c.real; c.imag; m.shape; m.ndim; m.size; m.dtype; m.itemsize; m.nbytes; m.shape[0] * 2
    m.reshape(m.shape[0], -1); m.reshape((1,) + m.shape); v.astype(w.dtype); v / v.size
    m.all(); m.any(0); m.argmax(1); m.argmin(); v.argpartition(1); v.argsort(); i.byteswap(); c.conj()
    i.choose([v, w, v]); v.clip(1, w); v.compress(b); c.conjugate(); m.copy(); m.cumprod(); m.cumsum(0)
    m.diagonal(); m.dot(m); m.flatten(); m.max(axis=0, keepdims=True); m.mean(); m.min(); m.nonzero()
    m.prod(); m.ravel(); v.repeat(i); v.round(); w.searchsorted(v); m[None].squeeze(); m.std(ddof=1)
    v.sum(where=b); t.swapaxes(0, 2); v.take(i); m.trace(); t.transpose(1, 0, 2); m.var(); v.view('i8')
    np.add(v, w, dtype='f4'); np.add.reduce(m, 1, keepdims=True); np.sum(m, 0, None, None)
    np.sum(a=m, out=None); np.median(v, overwrite_input=False); np.nan_to_num(v, copy=True)
    np.where(b, v, 0); np.block([[m, np.eye(3)], [m, m]]); np.ones(4).clip(v, w)
    np.stack(m); np.column_stack(np.where(m)); np.piecewise(v, v > 1, [1, 2]); np.hstack(np.linalg.qr(m))
    np.unique(i, True, return_counts=True); np.unique(i, return_counts=b[0]); np.atleast_2d(v, m)
    np.split(v, [1, 3]); np.split(v, [i[2], 3]); np.split(v, np.array([1])); np.split(v, i[0])
    np.linalg.qr(m, 'r'); np.linalg.qr(m, mode='raw'); np.linalg.svd(m, compute_uv=False)
    np.average(v, weights=w, returned=True); np.linspace(v, w, 3, retstep=True); np.gradient(v)
    np.intersect1d(v, w, return_indices=True); np.polyfit(v, w, 1, full=True); np.polyfit(v, w, 1, cov=True)
    np.linalg.eigh(m).eigenvalues; np.linalg.svd(m).Vh; np.unique_counts(i).counts
    """.strip()
    .replace("\n    ", "; ")
    .split("; "),
)
def test_expressions(source):
    assert_like_numpy(source)


@pytest.mark.parametrize(
    "source",
    [
        "np.apply_along_axis(np.sort, 0, m)",
        "np.piecewise(v, [b], [np.sqrt, 0])",
        "np.pad(v, 1, lambda *_: None)",
        "np.frompyfunc(max, 2, 1)(v, w)",
        "np.frompyfunc(max, 2, 1).reduce(v)",
    ],
)
def test_calls_that_run_python_code_have_no_key(source):
    assert_like_numpy(source)
    assert evaluate(source, asarray)._node.op.key is None


def test_a_foreign_ufunc_may_have_several_results():
    assert_like_numpy("np.frompyfunc(divmod, 2, 2)(v, w)")


@pytest.mark.parametrize(
    ("source", "name", "key", "ufunc", "fresh"),
    [
        ("v / 2", "divide", "operator.truediv", np.divide, True),
        ("v ** 2", "power", "operator.pow", np.power, True),
        ("m @ m", "matmul", "operator.matmul", None, True),
        ("v[0]", "getitem", "operator.getitem", None, False),
        ("np.abs(v)", "absolute", "numpy.absolute", np.absolute, True),
        ("np.add(v, v, dtype='f8')", "add", "numpy.add", None, True),
        ("np.add.reduce(v)", "add.reduce", "numpy.add.reduce", None, True),
        ("np.linalg.inv(m)", "inv", "numpy.linalg.inv", None, True),
        ("np.pad(v, 1, 'edge')", "pad", "numpy.pad", None, False),
        ("v.sum(axis=0)", "sum", "method.sum", None, True),
        ("v.conj()", "conj", "method.conj", None, False),
        ("v.shape", "shape", "attribute.shape", None, False),
    ],
)
def test_what_a_kernel_says_of_itself(source, name, key, ufunc, fresh):
    kernel = evaluate(source, asarray)._node.op
    assert (kernel.name, kernel.key, kernel.ufunc, kernel.fresh) == (name, key, ufunc, fresh)
    assert kernel_for(key, kernel.keywords) == kernel


def test_each_method_and_attribute_of_the_catalog_is_on_array():
    names = {kernel.name for key, kernel in KERNELS.items() if key.startswith(("method.", "attribute."))}
    assert names <= set(vars(Array))


def test_several_results_share_one_call():
    q, r = np.linalg.qr(asarray(SAMPLES["m"]))
    assert q._node.args[0] is r._node.args[0]


def test_results_counted_at_run_time_unpack():
    m = SAMPLES["m"]
    rows, cols = np.nonzero(asarray(m))
    height, width = asarray(np.ones((5, 3, 2))).shape[1:]
    _, (_, y_edges) = np.histogramdd(asarray(m[:, :2]))
    assert_same(computed((rows, cols, height, width)), (*np.nonzero(m), 3, 2))
    assert_same(y_edges.compute(), np.histogramdd(m[:, :2])[1][1])


def test_unpacking_into_more_targets_than_fit_in_a_byte():
    scope = {"parts": np.unstack(asarray(np.arange(300)))}
    exec(", ".join(f"p{i}" for i in range(300)) + " = parts", scope)
    assert scope["p299"].compute() == 299


@pytest.mark.parametrize(("shape", "problem"), [((2,), "not enough"), ((2, 2, 2), "too many")])
def test_the_run_checks_the_number_unpacked(shape, problem):
    rows, _ = asarray(np.ones(shape)).shape
    with pytest.raises(ValueError, match=f"{problem} values to unpack"):
        rows.compute()


def test_augmented_assignment_rebinds():
    data = np.ones(2)
    x = before = asarray(data)
    x += 1
    assert_same(computed([before, x]), [np.ones(2), np.full(2, 2.0)])


def test_literal_lists_are_fixed_when_the_op_is_built():
    index = [[0], [1]]
    picked = asarray(np.arange(5))[index]
    index[0][0] = 4
    assert picked.compute().tolist() == [[0], [1]]


def test_arrays_are_never_copied():
    data = np.zeros(2)
    total = asarray(data) + data
    data += 1
    assert total.compute().tolist() == [2, 2]


def test_repr_and_copies_do_not_walk_the_graph():
    x = placeholder("x")
    for _ in range(5000):
        x = x + 1
    assert repr(x) == f"{x}" == "<deferred Array: add, no value until .compute()>"
    assert copy.copy(x)._node is copy.deepcopy(x)._node is x._node


def test_asarray_keeps_arrays_subclasses_and_ducks():
    class Duck:
        def __array_function__(self, function, types, args, kwargs):
            return function.__name__

    masked = np.ma.array([1, 2], mask=[False, True])
    x = asarray(masked)
    assert asarray(x) is x
    assert x.compute() is masked
    assert np.sort(asarray(Duck())).compute() == "sort"


@pytest.mark.parametrize("data", [[1, 2], array.array("l", [1, 2])])
def test_asarray_fixes_other_data_now(data):
    x = asarray(data)
    data[0] = 9
    x.compute()[1] = 9
    assert x.compute().tolist() == [1, 2]


def test_asarray_of_scalars_and_of_lists_that_hold_arrays():
    assert_same(asarray(np.float32(2)).compute(), np.array(2, np.float32))
    assert_same(asarray([[asarray(1.5), 2]]).compute(), np.array([[1.5, 2]]))


@pytest.mark.parametrize(
    ("shape", "stored"), [(None, None), ((), ()), (3, (3,)), ([-1, None, np.int8(0)], (None, None, 0))]
)
def test_placeholder_normalises_its_arguments(shape, stored):
    op = placeholder("x", "f4", shape)._node.op
    assert (op.name, op.dtype, op.shape) == ("x", np.dtype("f4"), stored)


def test_one_graph_serves_any_batch_size():
    x = placeholder("x", shape=(None, 2))
    mean = x.sum(0) / x.shape[0]
    assert [executor.run(mean, {"x": np.ones((n, 2))}).tolist() for n in (1, 4)] == [[1, 1], [1, 1]]


def test_apply_passes_other_arguments_as_they_are():
    log = []
    log.append(log)
    Pair = namedtuple("Pair", "left right")
    x = asarray(np.arange(2))
    args, kwargs = apply(lambda *a, **k: (a, k), log, Pair(x[1], log), fn={0: [x[0]]}).compute()
    assert args[0] is args[1].right is log
    assert (args[1].left, kwargs) == (1, {"fn": {0: [0]}})


def test_apply_is_never_named_after_a_repr():
    assert apply(np.sort, [1])._node.op.name == "sort"
    assert apply(functools.partial(operator.add, "secret"), "")._node.op.name == "partial"


def test_building_computes_nothing():
    with warnings.catch_warnings(action="error"):
        broken = asarray(np.zeros(2)) / 0 + np.ones(3)
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="broadcast"):
        broken.compute()
