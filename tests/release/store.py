"""Writes one of each thing that users store, into the working folder.

Run it with a release on the path, as `python - < store.py`, and commit the folder under that release's name.
The programs are compiled under a bare file name, so that nothing stored holds a path of the machine.
"""

import json
import pickle
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

PROGRAM = """\
import numpy as np, executor, tracer

class Prices(Mapping):
    __iter__ = __len__ = None
    def __getitem__(self, größe):
        return tracer.capture()

def scale(x):
    return x * np.ones(4)

started = tracer.Origin.from_frames([("jobs.yaml", 3, "load", "- load"), {"remark": "in a job"}])
origin = Prices().get("tea").continuing(started)
with tracer.trace(report="reports.jsonl", notes=True):
    graph = scale(executor.placeholder("x") + 1)
    try:
        graph.compute({"x": np.ones(3)})
    except ValueError as error:
        certain = error
    candidates = KeyError("tea")
    candidates.add_note("the program's own")
    tracer.attach(candidates, [origin, started, None], label="lookup", details={"row": 7})

    labelled = OSError("disk")
    changed = {"It was changed here:": tracer.capture()}
    tracer.attach(labelled, [origin, started], label="a step", labels=["read", "write"], related=changed)
    shared = ConnectionError("closed")
    def receive():
        raise shared
    for name, built in [("first", tracer.capture()), ("second", tracer.capture())]:
        try:
            receive()
        except ConnectionError:
            tracer.attach(shared, built, label=name)
    for _ in range(25):
        tracer.attach(TimeoutError(), origin, label="poll")

    @executor.function
    def halve(x):
        return x / 2

    x = executor.placeholder("x", "float64", [None])
    small = executor.while_loop(lambda x: x.sum() > 4, halve, scale(x))
    outputs = {"small": small, "pair": (executor.cond(x.sum() > 0, halve, scale, x), x[::-1])}
    executor.save("model.graph", outputs)
"""
CRASH = """\
import os, tracer
with tracer.trace(report="reports.jsonl"), tracer.running(tracer.capture(), "flush"):
    os.abort()
"""
# The process that made an exception knows more of it than its pickle holds.
READ_BACK = """\
import json, pickle, sys, tracer
print(json.dumps(tracer.explain(pickle.load(sys.stdin.buffer)).to_dict()))
"""


def python(*arguments, given=b""):
    return subprocess.run([sys.executable, *arguments], input=given, capture_output=True).stdout


def store(name, value):
    data = pickle.dumps(value)
    Path(f"{name}.pickle").write_bytes(data)
    return data


Path("shop.py").write_text(PROGRAM, encoding="utf-8")
made = {"Mapping": Mapping}
exec(compile(PROGRAM, "shop.py", "exec"), made)
python("-c", CRASH)

store("origin", made["origin"])
store("graph", made["graph"])
expected = {"origin": made["origin"].to_dicts()}
for name in ("certain", "candidates", "labelled", "shared"):
    expected[name] = json.loads(python("-c", READ_BACK, given=store(name, made[name])))
    report = made["tracer"].explain(made[name])
    store(f"{name}-report", report)
    expected[f"{name}-report"] = report.to_dict()
Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n", encoding="utf-8")
Path("summary.txt").write_bytes(python("-m", "tracer", "report", "reports.jsonl"))
Path("shop.py").unlink()
