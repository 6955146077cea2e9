"""Plants one fault in each of many random programs, and checks the line that the tracer names."""

import argparse
import sys
from pathlib import Path

from tracer import _faults

from .judge import UPSTREAM_MISSED, VERDICTS, WRONG
from .runner import fuzz


def main():
    generators = Path(__file__).parents[1].glob("adapters/*/fuzz/trials.py")
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("engine", choices=sorted(path.parents[1].name for path in generators))
    parser.add_argument("--seeds", type=int, default=200, help="how many failing programs to judge")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--show",
        nargs="*",
        choices=[*VERDICTS, UPSTREAM_MISSED],
        default=[WRONG],
        help="print these programs",
    )
    parser.add_argument(
        "--with",
        dest="options",
        nargs="+",
        default=[],
        metavar="NAME[=VALUE]",
        help="arguments for the engine's `trials`, such as rerun, scheduler=sync or driver=psycopg",
    )
    arguments = parser.parse_args()
    options = {}
    for option in arguments.options:
        name, _, value = option.partition("=")
        options[name] = value or True

    tally = fuzz(arguments.engine, arguments.seeds, arguments.first, arguments.show, **options)
    print(tally)
    if _faults.said:
        print("The tracer's own warnings:", sorted(_faults.said))
    return bool(tally.wrong or _faults.said)


if __name__ == "__main__":
    sys.exit(main())
