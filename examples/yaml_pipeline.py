"""A pipeline that is built from a YAML file. With `stack_fetcher=`, its errors point at the YAML line.

python examples/yaml_pipeline.py

It needs PyYAML.
"""

from pathlib import Path

import numpy as np
import yaml

import executor
import tracer

STEPS = {
    "center": lambda x, axis: x - x.mean(axis=axis),
    "project": lambda x, inputs, outputs: x @ np.ones((inputs, outputs)),
    "clip": lambda x, low, high: x.clip(low, high),
}


def build(path):
    text = path.read_bytes()
    frames = []
    with tracer.trace(stack_fetcher=lambda: frames or None):
        x = executor.placeholder("data")
        for node, settings in zip(yaml.compose(text).value, yaml.safe_load(text), strict=True):
            name = settings.pop("step")
            frames[:] = [(path, node.start_mark.line + 1, name)]
            x = STEPS[name](x, **settings)
    return x


pipeline = build(Path(__file__).with_name("pipeline.yaml"))
print(pipeline.compute({"data": np.ones((100, 8))}))
