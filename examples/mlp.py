"""A small network in which one layer has the wrong width.

python -m tracer run examples/mlp.py
"""

import numpy as np

import executor

random = np.random.default_rng(0)


def dense(x, inputs, outputs):
    weights = random.normal(size=(inputs, outputs))
    return np.tanh(x @ weights)


def network(x):
    x = dense(x, 784, 128)
    x = dense(x, 128, 64)
    x = dense(x, 32, 32)
    return dense(x, 32, 10)


scores = network(executor.placeholder("images"))
print(scores.compute({"images": random.random((16, 784))}))
