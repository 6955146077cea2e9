"""The process scheduler with a program's own pool, initializer and serialiser."""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

import cloudpickle
import dask

from tests.adapters.dask.programs import bad_array, bad_call, verdict
from tests.support import caught


def test_an_initializer_still_runs(tmp_path, traced):
    made = tmp_path / "made"
    options = {"scheduler": "processes", "num_workers": 1, "initializer": partial(os.mkdir, made)}
    assert verdict(caught((bad_call() + 1).compute, **options)) == "certain"
    assert made.is_dir()


def test_a_pool_of_the_program_gives_candidates(traced):
    with (
        ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool,
        dask.config.set(scheduler="processes", pool=pool, func_dumps=partial(cloudpickle.dumps)),
    ):
        assert verdict(caught((bad_array() * 2).compute)) == "candidate"
        assert verdict(caught((bad_call() + 1).compute)) == "candidate"
        assert dask.delayed(abs)(-1).compute() == 1
