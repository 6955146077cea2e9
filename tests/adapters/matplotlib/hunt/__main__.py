"""python -m tests.adapters.matplotlib.hunt COUNT [FIRST_SEED]"""

import sys
from collections import Counter

import matplotlib

import tracer
from tests.adapters.matplotlib.hunt.judge import BAD, verdict_on
from tests.adapters.matplotlib.hunt.programs import generate

matplotlib.use("agg")
count, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
verdicts = Counter()
with tracer.trace():
    for seed in range(first, first + count):
        verdict = verdict_on(seed)
        verdicts[verdict] += 1
        if verdict in BAD:
            print(f"seed {seed}: {verdict}\n{generate(seed).source}", flush=True)
print(dict(verdicts))
sys.exit(any(verdict in BAD for verdict in verdicts))
