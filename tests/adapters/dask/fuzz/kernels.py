"""What the fuzzer's programs run as tasks. Workers import this, so it must not import the tracer."""

import operator
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np


class Poison:
    """A value that can be moved and copied, and fails whatever computes with it."""


def _refusal(name):
    def refuse(*args, **keywords):
        raise ArithmeticError(f"poisoned {name}")

    return refuse


_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul divmod".split()
_OTHERS = "lt le gt ge eq ne neg pos abs invert float int index round bool hash getitem call".split()
for _name in (*_BINARY, *(f"r{each}" for each in _BINARY), *_OTHERS):
    setattr(Poison, f"__{_name}__", _refusal(_name))
Poison.__iter__ = None  # or __getitem__ would make it a sequence


def poisoned_value(value):
    return Poison()


def poisoned_block(block):
    return np.frompyfunc(poisoned_value, 1, 1)(np.zeros(np.shape(block)))


def poisoned_part(part):
    return part.assign(v=poisoned_block(part.v))


def boom(*args, **keywords):
    raise ValueError("boom")


def boom_in_a_pool(*args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(boom).result()


def locked():
    """A kernel that cannot be pickled."""
    lock = threading.Lock()

    def kernel(value):
        with lock:
            return value

    return kernel


def same(value, *args, **keywords):
    return value


def double(value):
    return value * 2


def is_number(value):
    return value == value


def total(values):
    return [sum(values)]


add = operator.add
