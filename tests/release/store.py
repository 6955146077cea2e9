"""Writes one of each thing that users store, into the working folder.

Run it with a release on the path, as `python - < store.py`, and commit the folder under that release's name.
"""

import json
import pickle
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
with tracer.trace(report="reports.jsonl"):
    graph = scale(executor.placeholder("x") + 1)
    try:
        graph.compute({"x": np.ones(3)})
    except ValueError as error:
        certain = error
    candidates = KeyError("tea")
    candidates.add_note("the program's own")
    tracer.attach(candidates, [origin, started, None], label="lookup", details={"row": 7})
"""

Path("shop.py").write_text(PROGRAM, encoding="utf-8")
made = {"Mapping": Mapping}
exec(compile(PROGRAM, "shop.py", "exec"), made)
for name in ("origin", "graph", "certain", "candidates"):
    Path(f"{name}.pickle").write_bytes(pickle.dumps(made[name]))
expected = {name: made["tracer"].explain(made[name]).to_dict() for name in ("certain", "candidates")}
expected["origin"] = made["origin"].to_dicts()
Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n", encoding="utf-8")
Path("shop.py").unlink()
