import argparse
import sys
import tempfile
from collections import Counter
from contextlib import closing, nullcontext
from pathlib import Path

import tracer

from ..databases import POSTGRESQL, SQLITE, Database
from ..postgres import find_programs, running_server
from .judge import BAD, verdict_on
from .programs import Program

parser = argparse.ArgumentParser(description="Plants one fault in each of many random SQLAlchemy sessions.")
parser.add_argument("programs", type=int, nargs="?", default=1000, help="for each driver")
parser.add_argument("first_seed", type=int, nargs="?", default=0)
parser.add_argument("--drivers", nargs="+", choices=SQLITE + POSTGRESQL, default=SQLITE + POSTGRESQL)
options = parser.parse_args()

needs_a_server = not set(options.drivers) <= set(SQLITE)
if needs_a_server and find_programs() is None:
    parser.error("no PostgreSQL server is installed; use --drivers pysqlite")

seed, is_bad = options.first_seed, False
with running_server(find_programs()) if needs_a_server else nullcontext() as server, tracer.trace():
    for driver in options.drivers:
        verdicts = Counter()
        with closing(Database(driver, server)) as database, tempfile.TemporaryDirectory() as folder:
            for _ in range(options.programs):
                verdict = verdict_on(seed, database, Path(folder))
                verdicts[verdict] += 1
                if verdict not in ("certain", "candidates"):
                    print(f"{driver}, seed {seed}, {Program(seed).fault}: {verdict}", flush=True)
                seed += 1
        print(driver, dict(verdicts), flush=True)
        is_bad |= any(verdicts[verdict] for verdict in BAD)
sys.exit(is_bad)
