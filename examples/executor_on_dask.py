"""The executor on a Dask cluster: a chunk fails on a worker, and the note shows the line that built the op.

python -m tracer run examples/executor_on_dask.py

It needs dask[array,distributed].
"""

import dask.array as da
import numpy as np
from distributed import Client

import executor


@executor.function
def weigh(counts, exponents):
    return counts**exponents  # NumPy refuses negative powers of integers


@executor.function
def score(counts, exponents):
    return weigh(counts + 1, exponents).sum()


def main():
    total = score(executor.placeholder("counts"), executor.placeholder("exponents"))
    exponents = np.full(1000, 2)
    exponents[600] = -1
    feed = {"counts": da.arange(1000, chunks=250), "exponents": da.from_array(exponents, chunks=250)}
    result = executor.run(total, feed)  # a Dask array: nothing has been computed yet
    print(result.compute())


if __name__ == "__main__":
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None):
        main()
