"""What cannot be deferred. Each refusal says why, and gives the way out."""

from __future__ import annotations

from enum import Enum


class Refusal(Enum):
    NEEDS_VALUE = (
        "needs a value, and a deferred Array has none yet. "
        "Call .compute() first, or defer this code too with executor.apply(fn, x)."
    )
    NEEDS_TRUTH = (
        "needs a value, and a deferred Array has none yet. Choose with np.where(test, a, b) "
        "or executor.cond, combine tests with & and |, or call .compute() first."
    )
    NEEDS_LENGTH = (
        "needs a length, which is known only at run time. Use the deferred x.shape[0], index with x[i], "
        "defer this code too with executor.apply(fn, x), or call .compute() first."
    )
    NEEDS_NUMBER = (
        "needs a number, and a deferred Array has none yet. Call .compute() first, or keep the work "
        "deferred: x.astype(int), np.ones(n, like=x), executor.asarray(table)[i], executor.apply(fn, x)."
    )
    NEEDS_NDARRAY = (
        "needs a value, and a deferred Array has none yet. Call .compute() first, or keep the work "
        "deferred: executor.asarray([x, y]), executor.asarray(table)[x], executor.apply(fn, x)."
    )
    NEEDS_DTYPE = (
        "needs its value, which is known only at run time. Use np.zeros_like(x, shape=...) or "
        "executor.asarray(a).astype(x.dtype), or call .compute() first."
    )
    WRITES = (
        "writes into an array, which deferred code cannot do. Build a new one, as with np.where(mask, new, "
        "x) or np.sort(x), or change a copy inside executor.apply(fn, x)."
    )
    WRITES_OUT = (
        "writes into an array, which deferred code cannot do. "
        "Leave that argument out and use the result; for an ndarray `a += x`, write `a = a + x`."
    )
    WRITES_FILE = "writes a file, and a deferred Array has no value yet. Call .compute() and save the result."
    READS_SOURCE = (
        "reads a file, a buffer or an iterator. "
        "Read it now and pass the result to executor.asarray, or at each run with executor.apply(fn)."
    )
    NEEDS_MEMORY = "asks about memory, and a deferred Array has none. Ask about the result of .compute()."
    RUNS_PYTHON = "may run Python code, so it is no pure op. Build it in the program, with executor.apply."
    HIDDEN_ARRAY = "got deferred Arrays in a container that cannot be rebuilt. Pass a list or a tuple."
    UNKNOWN = "is not among the functions that can be deferred. Call it through executor.apply(fn, *args)."

    def of(self, subject: str) -> TypeError:
        return TypeError(f"{subject} {self.value}")
