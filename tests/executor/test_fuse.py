"""A fused function does what the plain one does."""

# ruff: noqa: B008 (a default is the way to hand a lambda another operand)

import collections
import copy
import dataclasses
import gc
import itertools
import math
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special

import executor
import tracer
from executor.fusing import operands
from executor.runtime.sweep import Sweep
from executor.runtime.threads import share
from tests.support import SECONDS_TO_A_HANG, blamed_line, caught, run_python, write_source

ROWS, COLUMNS = 600, 500
assert ROWS * COLUMNS > operands.LARGE
SHARED = np.empty((ROWS, COLUMNS))


def data(seed=0, rows=ROWS):
    return np.random.default_rng(seed).random((rows, COLUMNS)) + 0.5


def facts(value):
    if isinstance(value, np.ma.MaskedArray):
        return type(value), facts(value.data), facts(value.mask)
    if isinstance(value, np.ndarray):
        memory = value.strides, value.flags.owndata, value.flags.writeable, type(value.base)
        return type(value), value.dtype, value.shape, memory, hash(value.tobytes())
    if isinstance(value, list | tuple):
        return type(value), [facts(item) for item in value]
    if isinstance(value, dict):
        return {key: facts(item) for key, item in value.items()}
    return type(value), value


def peak_in_arrays(function, x):
    function(x)
    tracemalloc.start()
    try:
        function(x)
        return tracemalloc.get_traced_memory()[1] / x.nbytes
    finally:
        tracemalloc.stop()


@pytest.fixture(autouse=True)
def short_chains_are_fused(monkeypatch):
    monkeypatch.setattr("executor.fusing.expression.LEAST_WORK", ROWS * COLUMNS * 10)


@pytest.fixture
def threads():
    yield executor.set_threads
    executor.set_threads(None)


class Settings:
    scale = 3.0

    def __init__(self):
        self.shift = {"by": 2}


def in_statements(x):
    a = x * x
    b = a * 2 + 1
    c = np.exp(-b)
    return c * a - b


def with_attributes(x, settings=Settings()):
    return (x * settings.scale + settings.shift["by"]) * (x / x.shape[0] - len(x))


CHAINS = [
    lambda x: np.exp(-(x * x + 1)) * math.sqrt(2 / np.pi) - abs(x - 1),
    with_attributes,
    lambda x: (x[2:, 1:] + x[:-2, 1:]) * (x[1:-1, :-1] - x[1:-1, 1:]),
    lambda x: (x + x[0]) * (x - x[:, :1]),
    lambda x: scipy.special.erf(x - 1) * scipy.special.ndtr(x * 2),
    lambda x: (x - 1) ** 2 * (x + 1) ** 0.5,
]


@pytest.mark.parametrize("function", CHAINS)
def test_a_chain_needs_no_whole_intermediate(function, threads):
    threads(1)
    x = data(rows=2000)
    assert facts(executor.fuse(function)(x)) == facts(function(x))
    assert peak_in_arrays(executor.fuse(function), x) < 1.5 < peak_in_arrays(function, x)


def writes_through_a_global(x):
    before = x + 1
    SHARED[:] = 0
    return before * 2


def overwrite():
    SHARED[:] = 7
    return 1


def writes_within_an_expression(x):
    return (x + 1) * overwrite() + x


class Writer:
    @property
    def one(self):
        return overwrite()


def writes_in_a_property(x):
    writer = Writer()
    return (x + 1) * writer.one + x


def writes_through_a_buffer(x):
    raw = memoryview(x)
    before = x + 1
    raw[0, 0] = 9.0
    return before + x


def updates_in_place(x):
    y = x * 2
    inner = y[1:-1]
    kept = y + 1
    inner += x[2:] * 3 + 1
    x *= 2
    return y, kept, np.add(x, 1, out=x) is x


def keeps_variables(x):
    a = x * 2
    b = a + 1
    c = b * a
    return {name: value for name, value in locals().items() if name != "x"}, c


def survives_an_error_in_between(x):
    a = b = None
    try:
        a = x * 2
        b = a + x[ROWS]
    except IndexError:
        pass
    return a, b, (x + 1) * 2


def handles_a_floating_point_error(x):
    a = b = None
    try:
        with np.errstate(all="raise"):
            a = x / 0
            b = a + 1
    except FloatingPointError:
        pass
    return a, b


def protects_its_arrays(x):
    y = x * 2
    y.flags.writeable = False
    return y, type(caught(y.fill, 0)), type(caught(y.__setitem__, 0, 1))


def sets_attributes(x):
    y = x * 2
    y.real = 3
    x.flat = 1
    return y, type(caught(setattr, x, "unit", "m"))


class Reader:
    def __add__(self, other):
        return bytes(memoryview(other))[:64]


@pytest.mark.parametrize(
    "function",
    [
        writes_through_a_global,
        writes_within_an_expression,
        writes_in_a_property,
        writes_through_a_buffer,
        updates_in_place,
        keeps_variables,
        survives_an_error_in_between,
        handles_a_floating_point_error,
        protects_its_arrays,
        sets_attributes,
        lambda x: (x.copy(), x.astype("f4"), x.argsort(), x.ravel(), x.T, x[x > 0], copy.deepcopy(x)),
        lambda x: (x.base is None, x[1:].base is x, x.astype(float, copy=False) is x),
        lambda x: (type(x.view(np.ndarray)), x.view("i8") + 1, x.view(np.matrix)),
        lambda x: x.T.copy("K") + np.ascontiguousarray(x.T),
        lambda x: (x.astype(">f8") * 2 + x * 3, x.astype(">f8") + x),
        lambda x: (np.ma.masked_greater(x * 2, 2), type(np.ma.array(x).filled(0))),
        lambda x: (np.split(x * 2, 1), np.modf(x), np.linalg.qr(x[:, :3]), np.atleast_2d(x, x)[1] is x),
        lambda x: (np.add(x, 1, SHARED).shape, np.broadcast_arrays(x, other := data(1))[1] is other),
        lambda x: Reader() + (x * 2 + 1),
        lambda x: (x * 2) / np.ma.masked_less(data(1) - 1, 0),
        lambda x: x.T * 2 + np.ascontiguousarray(x.T),
        lambda x: (x * 1j + 1) * (x + 2j),
        lambda x: (x.astype(np.float32) * 0.1 + 1) / np.float32(3),
        lambda x: (x > 1) & ~(x * 2 > 2.5) | (x < 0.6),
        lambda x: (x * 100).astype(np.uint8) * 3 + 1,
        lambda x: (x[::-1] + 1) * np.sin(x[:, ::-1]),
        lambda x: np.frompyfunc(abs, 1, 1)(x[:3] - 1).tolist(),
        lambda x: np.concatenate(collections.deque([x * 2, x + 1])),
        lambda x: (np.stack([x, x * 2 + 1]), np.zeros(3, like=x), np.ones(3, like=x), divmod(x * 3, 2)),
        lambda x: (x.sum(), x.argmax(), x.std(axis=0), x.ravel().dot(x.ravel()), x.round(2), x.clip(0.7, 1)),
        lambda x: (isinstance(x + 1, np.ndarray), repr(x + 1), str(x), pickle.dumps(x + 1)),
        lambda x: [row * 2 for row in x][:2],
        lambda x: sum([x * 2, x * 3]) + abs(-x),
        lambda x: (+x is x, np.asarray(x) is x, np.positive(+x).base),
        lambda x: np.add(x * 2, 1, x) + x,
        lambda x: (x[None, :, None] * 2 + x[0], x[:, None, :] * 2 + x[:2], x.reshape(-1, 1)[:, :1] * 2 + 1),
        lambda x, zero=np.array(2.0): (x * zero + zero, zero * zero + zero, x[0, 0] * 2 + x[0, 1]),
        lambda x, masked=np.ma.masked_less(data(1), 1): x * 2 + masked * 3,
        lambda x, objects=data(1)[0].astype(object): (x * 2 + objects)[:2].tolist(),
        lambda x, swapped=data(1).astype(">f8"): swapped * 2 + x,
        lambda x, columns=np.asfortranarray(data(1)): (columns * 2 + x, columns.T * 2 + 1),
        lambda x: (x > 1) * 0.5 + (x > 1) / 2,
    ],
)
def test_results_and_arguments_end_as_in_the_plain_call(function):
    outcomes = []
    for each in (function, executor.fuse(function)):
        SHARED[:] = data()
        outcomes.append(facts([each(SHARED), SHARED]))
    assert outcomes[0] == outcomes[1]


def test_nothing_is_kept_from_one_call_for_the_next():
    settings = Settings()
    fused = executor.fuse(with_attributes)
    for settings.scale in (1.0, 2, np.float32(3), data(1)):
        assert facts(fused(data(), settings)) == facts(with_attributes(data(), settings))


def test_arrays_that_leave_are_ordinary_and_keep_their_identity():
    @dataclasses.dataclass
    class Model:
        history: list

        @executor.fuse
        def step(self, x, same):
            self.last = x * 2 + 1
            self.history.append(self.last)
            return x, x is same, Model([{"last": self.last}])

    model, x = Model([]), data()
    returned, was_same, other = model.step(x, same=x)
    assert returned is x and was_same
    assert type(model.last) is np.ndarray and model.last.flags.owndata
    assert model.last is model.history[0] is other.history[0]["last"]


def divides(x):
    a = x - x
    b = 1 / a * 2
    c = b + 1
    return c * np.log(-x)


def fails_afterwards(x):
    a = x / 0
    return a + x[ROWS]


def has_no_integer_result(x):
    whole = x.astype(int)
    a = whole ** (whole - 1) + 1
    b = a + 1
    return b * 2


def exceeds_a_byte(x):
    small = x.astype(np.uint8)
    return small * 300 + x


def places(error):
    return traceback.format_exception(error)


@pytest.mark.parametrize("mode", ["raise", "warn"])
@pytest.mark.parametrize(
    "function",
    [divides, fails_afterwards, has_no_integer_result, exceeds_a_byte, lambda x: (x + 1) * x[:, :3] + 1],
)
def test_an_error_has_the_eager_frames(function, mode):
    with np.errstate(all=mode):
        assert places(caught(executor.fuse(function), data())) == places(caught(function, data()))


def warns_before_a_handled_error(x):
    try:
        return np.log(-x) + x[len(x)]
    except IndexError:
        return None


def warnings_of(function):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        function(data(rows=2000))
    return [(str(each.message), each.filename, each.lineno) for each in seen]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    "function",
    [
        divides,
        warns_before_a_handled_error,
        lambda x: x.astype(complex).astype(float),
        lambda x: np.log(-x),
        lambda x: np.nanmean(x * np.nan),
        lambda x: (x * 1e308).sum(),
    ],
)
def test_warnings_are_the_eager_ones(function, count, threads):
    threads(count)
    assert warnings_of(executor.fuse(function)) == warnings_of(function) != []


def test_a_line_that_has_warned_in_a_plain_call_does_not_warn_again():
    def first_fused_here(x):
        return np.log(x * 0) + 1 / (x * 0)

    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("default")
        first_fused_here(data())
        count = len(seen)
        executor.fuse(first_fused_here)(data())
    assert len(seen) == count > 0


def test_a_warning_that_is_not_numpys_own_comes_as_in_eager_code():
    def truncates(x):
        return scipy.special.yn(np.floor(x) + (x == x[0, 0]) / 2, 1.0) + 1

    assert warnings_of(executor.fuse(truncates)) == warnings_of(truncates) != []


def test_the_compilers_warnings_are_not_repeated(load):
    with pytest.warns(SyntaxWarning):
        model = load("model", "def scale(x):\n    unused = x is 1, '\\d'\n    return x * 2 + 1\n")
    assert warnings_of(executor.fuse(model.scale)) == []


def test_scipys_errstate_holds_in_every_block(threads):
    def at_a_pole(x):
        with scipy.special.errstate(singular="raise"):
            return scipy.special.gammaln(x * 2) + 1

    threads(2)
    x = data(rows=4000)
    for row in range(300, 4000, 900):
        x[row, 0] = 0
        assert type(caught(executor.fuse(at_a_pole), x)) is scipy.special.SpecialFunctionError
        x[row, 0] = 1


@pytest.mark.parametrize("rows", [2, ROWS])
def test_the_nan_check_names_the_op_that_made_one(rows):
    def model(x):
        masked = np.where(x > 1, x, -np.inf)
        with executor.unchecked():
            masked = masked + 1 / (x - x) * 0
        x -= 1
        y = np.sqrt(x)
        return y + masked

    with tracer.trace(check_nan_inf=True), np.errstate(all="ignore"):
        error = caught(executor.fuse(model), data(rows=rows))
    assert type(error) is FloatingPointError and blamed_line(error) == "y = np.sqrt(x)"


def updates_a_missing_item(x):
    totals = {}
    totals["sum"] += x


def updates_integers_with_floats(x):
    whole = x.astype(int)
    whole[1:] += x[1:]


@pytest.mark.parametrize(
    "function",
    [
        updates_a_missing_item,
        updates_integers_with_floats,
        lambda x: x + x[:, :3],
        lambda x: np.reshape(x, 7),
    ],
)
def test_under_the_nan_check_another_error_has_the_eager_frames(function):
    with tracer.trace(check_nan_inf=True):
        assert places(caught(executor.fuse(function), data(rows=2))) == places(caught(function, data(rows=2)))


def updates_a_broadcast(x):
    rows = np.broadcast_arrays(x[0], x[:1])[0]
    rows[:] += 1
    whole = x.astype(int)
    whole[0] //= 0


@pytest.mark.parametrize(
    "function",
    [updates_a_broadcast, lambda x: np.int64(2**62) * 4, lambda x: np.where(x > 1, x, np.nan).astype(int)],
)
def test_under_the_nan_check_other_warnings_are_the_eager_ones(function):
    with tracer.trace(check_nan_inf=True):
        assert warnings_of(executor.fuse(function)) == warnings_of(function) != []


def test_the_nan_check_passes_on_an_exception_that_refuses_attributes():
    class Frozen(Exception):
        def __setattr__(self, name, value):
            raise AttributeError(name)

    def refuse(row):
        raise Frozen

    @executor.fuse
    def model(x):
        return np.apply_along_axis(refuse, 1, x)

    with tracer.trace(check_nan_inf=True):
        assert type(caught(model, data(rows=2))) is Frozen


def test_a_nan_in_a_pool_job_is_blamed_on_its_op():
    @executor.fuse
    def model(x):
        return np.log(-x)

    with tracer.trace(check_nan_inf=True), ThreadPoolExecutor(1) as pool:
        error = pool.submit(model, data(rows=2)).exception()
    assert blamed_line(error) == traceback.extract_tb(error.__traceback__)[-1].line == "return np.log(-x)"


def overflows_an_item(x):
    x[0, :2] /= 0


def overflows_an_attribute(x):
    x.real /= 0


@pytest.mark.parametrize(
    "function",
    [
        overflows_an_item,
        overflows_an_attribute,
        lambda x: [np.log(-row) for row in x],
        lambda x: (x * 1e200) @ (x.T * 1e200),
        lambda x: np.divide(x, 0, x),
        lambda x: np.log(np.split(x - 2, 2)[0]),
        lambda x: np.log(np.linalg.svd(x).S - 1e9),
        lambda x: (x * 1e300).astype(np.float32),
    ],
)
def test_the_nan_check_follows_methods_and_several_results(function):
    with tracer.trace(check_nan_inf=True):
        assert type(caught(executor.fuse(function), data(rows=2))) is FloatingPointError


def test_results_do_not_depend_on_the_number_of_threads(threads):
    x, results = data(rows=3000), []
    for count in (1, 2, 5):
        threads(count)
        results.append(facts(executor.fuse(in_statements)(x)))
    assert results == [facts(in_statements(x))] * 3


@pytest.mark.parametrize("count", [1, 3])
def test_a_large_group_uses_the_threads_that_it_is_given(count, threads, monkeypatch):
    seen, original, together = set(), Sweep._sweep, threading.Barrier(count, timeout=60)

    def watched(*args):
        seen.add(threading.get_ident())
        together.wait()
        original(*args)

    monkeypatch.setattr(Sweep, "_sweep", watched)
    threads(count)
    executor.fuse(CHAINS[0])(data(rows=3000))
    assert len(seen) == count


def test_no_other_thread_still_holds_the_result(threads):
    threads(3)
    x = data(rows=3000)
    for _ in range(5):
        result = executor.fuse(CHAINS[0])(x)
        result.resize(3)  # which refuses an array that has another reference
        assert result.shape == (3,)


def test_an_interruption_comes_out_of_any_python_call_that_sharing_makes():
    def interrupted_at(turn):
        events = itertools.count(1)

        def interrupt(frame, event, _):
            if event == "call" and next(events) == turn:  # signals are handled as a function starts
                raise KeyboardInterrupt

        gc.collect()  # or a collection could start meanwhile, and a finalizer would swallow it
        sys.setprofile(interrupt)
        try:
            share(list, range(4), 3)
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
        assert next(events) <= turn, "it was swallowed"
        return False

    assert len(list(itertools.takewhile(interrupted_at, itertools.count(1)))) > 1


@pytest.mark.fresh_process
def test_an_interruption_comes_out_and_leaves_no_thread(threads):
    def interrupt(*_):
        raise KeyboardInterrupt

    threads(3)
    x, fused = data(rows=3000), executor.fuse(in_statements)
    gc.collect()  # a finalizer would swallow the interruption
    before = set(sys._current_frames())
    earlier = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        for delay in (0.001, 0.004, 0.009, 0.02):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, delay)
                for _ in range(1000):
                    fused(x)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
    deadline = time.monotonic() + SECONDS_TO_A_HANG
    while set(sys._current_frames()) - before:  # one that was only starting finds no work
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert facts(fused(x)) == facts(in_statements(x))


FORKS = """
import os, signal, warnings, numpy as np, executor
warnings.simplefilter("ignore", DeprecationWarning)
x, parent, children = np.linspace(1, 2, 2_000_000), os.getpid(), []
function = lambda x: np.exp(np.sin(x * x) + 1) * x
wanted = function(x)
executor.set_threads(3)
signal.signal(signal.SIGVTALRM, lambda *_: children.append(os.fork()))
while len(children) < 3:
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
    is_right = np.array_equal(executor.fuse(function)(x), wanted)
    if os.getpid() != parent:
        os._exit(not is_right)
signal.setitimer(signal.ITIMER_VIRTUAL, 0)
if os.getpid() == parent:
    print({os.waitpid(child, 0)[1] for child in children})
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_in_the_middle_gets_the_right_result(tmp_path):
    assert run_python(write_source(tmp_path / "forks.py", FORKS)).stdout == "{0}\n"


def test_what_cannot_be_fused_is_refused():
    with pytest.raises(TypeError, match="takes a function"):
        executor.fuse(data())
    with pytest.raises(ValueError, match="at least 1"):
        executor.set_threads(0)


def test_a_chain_is_fused_only_if_its_work_pays_for_that(monkeypatch, threads):
    monkeypatch.undo()
    threads(1)  # each has buffers of its own

    def long(x):
        return (x + 1) * (x + 2) + (x + 3) * (x + 4) + (x + 5) * (x + 6)

    def short(x):
        return (x + 1) * (x + 2)

    assert peak_in_arrays(executor.fuse(long), data()) < 1.9
    assert peak_in_arrays(executor.fuse(short), data()) >= 2


def _through_a_variable(fortran, rows):
    doubled = fortran * 2
    return doubled + np.stack([rows])[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda fortran, rows: fortran * 2 + rows,
        lambda fortran, rows: fortran + rows * 2,
        lambda fortran, rows: rows + fortran * 2,
        lambda fortran, rows: np.add(fortran * 2, rows),
        lambda fortran, rows: fortran.astype(float, copy=False) - rows,
        lambda fortran, rows: {"kept": fortran}.get("kept") - rows,
        lambda fortran, rows: fortran * 2 + np.mean([rows, rows], axis=0),
        lambda fortran, rows: fortran * 2 + (rows if rows.ndim else 0),
        lambda fortran, rows: np.asarray(fortran) * 2 + rows,
        lambda fortran, rows: sum(array * 2 for array in (fortran, rows)),
        _through_a_variable,
    ],
)
def test_the_memory_order_is_that_of_the_temporary_which_numpy_reuses(function):
    fortran, rows = np.asfortranarray(data(1)), data(2)
    assert executor.fuse(function)(fortran, rows).strides == function(fortran, rows).strides


def test_the_nan_check_passes_what_is_deliberate_and_changes_no_value():
    def model(x):
        logs = np.ma.log(x - 1)
        y = np.where(x > 1, x, -np.inf) * 2
        y[0] += np.empty_like(x).shape[0]
        grown = np.array([1.0, np.nan], object).astype(float)
        grown.resize(4)
        words = ["a"]
        words += ["b" * 2]
        return logs, np.concatenate([y, y]), y.max(), grown, words, (x * 2).T.sum(axis=0)

    with tracer.trace(check_nan_inf=True):
        assert facts(executor.fuse(model)(data(rows=2))) == facts(model(data(rows=2)))


class Spy:
    """Logs each way in which an operand can run the program's code."""

    def __init__(self):
        self.log = []

    @property
    def scale(self):
        return self("property")

    def __getattr__(self, name):
        return self(name)

    def __getitem__(self, key):
        return self(key)

    def __index__(self):
        return self("index")

    def __call__(self, what):
        self.log.append(what)
        return len(self.log)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, spy: x / 0 * spy.scale + x * spy.missing - spy["item"],
        lambda x, spy: (x * 2 + 1) * spy("call") + np.log(x - 1) * spy("again"),
        lambda x, spy: x / 0 + x[spy] * x[spy:][0],
        lambda x, spy: x * 2 + np.frompyfunc(spy, 1, 1)(x[0, :1]).astype(float),
    ],
)
def test_the_programs_code_runs_once_and_in_order(function):
    outcomes = []
    for each in (function, executor.fuse(function)):
        spy = Spy()
        with np.errstate(all="call", call=lambda kind, _, spy=spy: spy(kind)):
            outcomes.append((facts(each(data(), spy)), spy.log))
    assert outcomes[0] == outcomes[1]


def deletes_a_local(x):
    y = x
    del y
    return np.log(-x) + y * 2  # noqa: F821


def lacks_a_global(x):
    return np.log(-x) + x * nowhere  # noqa: F821


def lacks_a_nonlocal(x):
    @executor.fuse if x.flags.writeable else lambda function: function
    def inner():
        return np.log(-x) + x * later

    inner()
    later = 1


@pytest.mark.parametrize("mode", ["raise", "ignore"])
def test_a_name_without_a_value_fails_in_its_turn(mode):
    frozen = data()
    frozen.flags.writeable = False
    with np.errstate(all=mode):
        for function in (deletes_a_local, lacks_a_global):
            assert places(caught(executor.fuse(function), data())) == places(caught(function, data()))
        assert places(caught(lacks_a_nonlocal, data())) == places(caught(lacks_a_nonlocal, frozen))


def test_a_loop_over_numbers_stops_trying():
    @executor.fuse
    def total(x, count):
        result = 0
        for i in range(count):
            result = result + x[i, 0] * 2
        return result

    def calls(count):
        events = []
        sys.setprofile(lambda *_: events.append(None))
        total(SHARED, count)
        sys.setprofile(None)
        return len(events)

    SHARED[:] = 1
    assert calls(100) >= calls(500)


def test_small_attributes_are_seldom_looked_at_and_large_ones_are_still_found(monkeypatch):
    looks, look = [], operands.may_lead_to_large
    monkeypatch.setattr(operands, "may_lead_to_large", lambda *args: looks.append(None) or look(*args))
    by_variable = executor.fuse(lambda x, settings: x * settings.scale + 1)
    by_attribute = executor.fuse(lambda x, settings: x * settings.scale + 2)
    settings = Settings()
    for _ in range(500):
        by_variable(1.0, settings)
        by_attribute(1.0, settings)
    assert 0 < len(looks) < 100
    by_variable(data(), settings)
    assert executor.explain_fusion(by_variable).endswith(": fused")
    settings.scale = data()
    for _ in range(16):
        by_attribute(1.0, settings)
    assert executor.explain_fusion(by_attribute).endswith(": fused")


def test_threads_may_call_one_fused_function():
    fused, inputs = executor.fuse(in_statements), [data(seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        assert facts(list(pool.map(fused, inputs))) == facts(list(map(in_statements, inputs)))


def test_an_error_that_comes_only_from_reusing_a_temporary_is_kept():
    def outcome(function):
        try:
            return facts(function(data()))
        except TypeError as error:
            return str(error)

    for function in (lambda x: (x > 1) ** 2 + x * 2, lambda x: (x > 1) // True + x * 2):
        assert outcome(executor.fuse(function)) == outcome(function)


def diffuses(u):
    u[1:-1, 1:-1] += (u[2:, 1:-1] + u[1:-1, :-2]) * 0.25 / (u[:-2, 2:] - 7)
    return u


def with_a_pole():
    u = data()
    u[-3, -1] = 7
    return u


@pytest.mark.parametrize(
    "make",
    [
        data,
        with_a_pole,
        lambda: data().astype(np.float32),
        lambda: (data() * 3).astype(int),
        lambda: np.frombuffer(data().tobytes()).reshape(ROWS, COLUMNS),
        lambda: np.lib.stride_tricks.as_strided(data(), strides=(800, 8)),
    ],
)
def test_an_update_of_a_slice_writes_what_the_plain_one_does(make):
    outcomes = []
    for function in (diffuses, executor.fuse(diffuses)):
        u, failure = make(), None
        try:
            function(u)
        except Exception as error:
            failure = places(error)
        outcomes.append((facts(u), failure))
    assert outcomes[0] == outcomes[1]
