import argparse
import sys
import tempfile
from pathlib import Path

import tracer

from . import surface
from .judge import BAD, JUDGED, Hunt
from .programs import FAULTS

parser = argparse.ArgumentParser(description="Plants one fault in each of many random Polars pipelines.")
parser.add_argument("programs", type=int, nargs="?", default=2000)
parser.add_argument("first_seed", type=int, nargs="?", default=0)
parser.add_argument("--rerun", action="store_true")
parser.add_argument("--show", nargs="*", default=BAD, help="the verdicts to list")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as folder:
    hunt = Hunt(Path(folder), rerun=options.rerun)
    verdicts = hunt.run(options.programs, options.first_seed)

for result in hunt.results:
    if result.verdict in options.show:
        program = result.program
        print(f"{result.seed} {result.verdict}, {program.engine}: {program.entry}")
        print(f"    {type(result.error).__name__}: {str(result.error)[:150]!r}")
        report = tracer.explain(result.error)
        lines = program.broken.split("\n")
        for origin in report.origins if report else ():
            print("      ", lines[origin.location()[1] - 1].strip()[:90])

for kind in FAULTS:
    judged = [each.verdict for each in hunt.results if each.verdict in JUDGED and each.program.kind == kind]
    print(f"{kind}: {judged.count('certain')} of {len(judged)} certain")
print(", ".join(f"{verdict}: {verdicts[verdict]}" for verdict in JUDGED))
print("not judged:", {verdict: count for verdict, count in verdicts.items() if verdict not in JUDGED})
everything = set(surface.builders().values())
print(f"reached {len(hunt.reached)} of the {len(everything)} public functions that build ops; not reached:")
print(" ".join(sorted(everything - hunt.reached)))
sys.exit(any(verdicts[verdict] for verdict in BAD) or len(hunt.reached) < 0.8 * len(everything))
