"""What cannot be deferred is refused at its line, with the way out."""

import inspect
from collections import deque

import numpy as np
import pytest

from executor import apply, asarray, placeholder
from executor.graph.nodes import Kernel
from executor.numpy_ops.catalog import KERNELS, kernel_for
from executor.numpy_ops.purity import check_pure

WAYS_OUT = {
    r"x\.shape\[0\]": "len(x); list(x); a, b = x; a, *b = x.shape; [*x.shape]; for a in x.shape: pass",
    r"np\.where\(test": "bool(x); x > 0 and x; max(x, x)",
    r"x\.astype\(int\)": "int(x); float(x); complex(x); range(x.size); [1][x]",
    r"executor\.asarray\(": "np.asarray(x); np.array([x, x]); eager[x]",
    r"\.compute\(\) first": "x.item(); x.tolist(); x.tobytes(); x.dumps(); 1 in x; f'{x:.2f}'",
    r"\.compute\(\)": "np.zeros(x.shape); np.zeros(3, x.dtype); eager.astype(x.dtype)",
    "Build a new one": "x[0] = 1; x[0] += 1; del x[0]; x.sort(); x.fill(0); x.partition(0); x.put(0, 1); "
    "x.resize(3); np.add.at(x, 0, 1); np.add.at(eager, 0, x); np.copyto(eager, x)",
    "with out=.*use the result": "eager += x; np.exp(x, x); np.exp(eager, out=x); x.sum(out=eager); "
    "np.modf(x, None, eager); np.add.reduce(x, 0, None, eager); np.dot(x, x, eager); x.conj(eager); "
    "x.any(0, None, eager); x.any(0, None, out=eager); np.concatenate([x], 0, eager); "
    "np.einsum('i->i', x, out=eager); np.frompyfunc(abs, 1, 1)(x, eager)",
    "with overwrite_input=True": "np.median(x, overwrite_input=True); np.quantile(x, 1, 0, None, 1); "
    "np.median(x, overwrite_input=x[0])",
    "with copy=False": "np.nan_to_num(x, copy=False); np.nan_to_num(x, None)",
    "with inplace=True": "x.byteswap(True)",
    "save the result": "x.tofile(path); x.dump(path); np.save(path, x)",
    "Pass a list": "np.concatenate(deque([x, x]))",
    r"through executor\.apply": "import numpy.lib.recfunctions as r\nr.repack_fields(x)",
}


@pytest.mark.parametrize(
    ("statement", "way_out"),
    [(s, way) for way, statements in WAYS_OUT.items() for s in statements.split("; ")],
)
def test_refused_with_the_way_out(statement, way_out, tmp_path):
    data, eager = np.array([2.0, 1.0]), np.zeros(2)
    with pytest.raises(TypeError, match=way_out):
        exec(
            statement, {"np": np, "deque": deque, "x": asarray(data), "eager": eager, "path": tmp_path / "f"}
        )
    assert (data.tolist(), eager.tolist(), list(tmp_path.iterdir())) == ([2, 1], [0, 0], [])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((1,), TypeError, "must be a str"),
        (("",), ValueError, "cannot be empty"),
        (("x", "no such dtype"), TypeError, "data type"),
        (("x", None, (1.5,)), TypeError, "int or None, not float"),
        (("x", None, (True,)), TypeError, "int or None, not bool"),
        (("x", None, "ab"), TypeError, "int or None, not str"),
        (("x", None, (-2,)), ValueError, "cannot be -2"),
    ],
)
def test_bad_placeholders(arguments, error, message):
    with pytest.raises(error, match=message):
        placeholder(*arguments)


def test_apply_needs_a_function():
    with pytest.raises(TypeError, match=r"write apply\(fn, x\)"):
        apply(asarray(1), abs)


@pytest.mark.parametrize(
    "key",
    [
        "numpy.save",
        "numpy.load",
        "numpy.copyto",
        "numpy.add.at",
        "numpy.apply_along_axis",
        "numpy.lib.stride_tricks.as_strided",
        "operator.setitem",
        "operator.iadd",
        "method.sort",
        "method.tofile",
        "attribute.ctypes",
        "attribute.__class__",
    ],
)
def test_the_catalog_lacks_impure_ops(key):
    with pytest.raises(KeyError):
        kernel_for(key)


NODE = placeholder("x")._node


@pytest.mark.parametrize(
    ("key", "keywords", "args", "message"),
    [
        ("numpy.add", (), (1, 2, NODE), "out="),
        ("numpy.divmod", (), (1, 2, None, NODE), "out="),
        ("numpy.add", ("out",), (1, 2, (NODE,)), "out="),
        ("numpy.add", ("out", "out"), (1, 2, None, NODE), "out="),
        ("numpy.add.reduce", (), (NODE, 0, None, NODE), "out="),
        ("numpy.add.accumulate", (), (NODE, 0, None, NODE), "out="),
        ("numpy.add.reduceat", (), (NODE, [0], 0, None, NODE), "out="),
        ("numpy.pad", (), (NODE, 1, NODE), "Python code"),
        ("numpy.piecewise", (), (NODE, [True], [abs]), "Python code"),
        ("numpy.sum", ("axis", "out"), (NODE,), "2 keywords but only 1"),
    ],
)
def test_check_pure_refuses_nodes_that_were_not_built_here(key, keywords, args, message):
    with pytest.raises(TypeError, match=message):
        check_pure(kernel_for(key, keywords), args)


def test_check_pure_refuses_python_kernels():
    with pytest.raises(TypeError, match="Python code"):
        check_pure(Kernel("print", print), ())


def writing_parameters():
    for key, kernel in KERNELS.items():
        try:
            parameters = inspect.signature(kernel.function or getattr(np.ndarray, kernel.name)).parameters
        except (TypeError, ValueError):  # older NumPy has no signatures for what is written in C
            continue
        for position, (name, parameter) in enumerate(parameters.items()):
            if name in ("out", "overwrite_input", "inplace"):
                yield key, name, None if parameter.kind is parameter.KEYWORD_ONLY else position


def test_each_writing_parameter_in_numpys_signatures_is_guarded():
    found = list(writing_parameters())
    assert len(found) > 60
    for key, name, position in found:
        with pytest.raises(TypeError, match=f"with {name}="):
            check_pure(kernel_for(key, (name,)), (None, NODE))
        if position is not None:
            with pytest.raises(TypeError, match=f"with {name}="):
                check_pure(kernel_for(key), (*[None] * position, NODE))
