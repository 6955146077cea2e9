"""Runs an engine's random programs and counts the verdicts.

An engine gives `tests/adapters/ENGINE/fuzz/trials.py`, with a context manager `trials(folder, **options)`.
That yields a function from a seed to a Trial, or to None if the program did not fail as planned.
"""

import importlib
import itertools
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import tracer

from .judge import CANDIDATES, CERTAIN, UPSTREAM_MISSED, VERDICTS, WRONG, shows_upstream, verdict_on

_MOST_SKIPPED_IN_A_ROW = 200


class Tally:
    def __init__(self):
        self.verdicts = Counter()
        self.by_kind = defaultdict(Counter)
        self.skipped = 0
        self.upstream = Counter()  # by whether the planted earlier step was shown
        self.wrong = []  # a description of each wrong report

    def __str__(self):
        lines = []
        for kind, counts in [*sorted(self.by_kind.items()), ("all", self.verdicts)]:
            cells = [f"{verdict} {counts[verdict]}" for verdict in VERDICTS]
            lines.append(f"{kind:28} {', '.join(cells)}")
        if self.upstream:
            lines.append(f"The upstream line is shown in {self.upstream[True]} of {self.upstream.total()}.")
        lines.append(f"{self.skipped} more seeds gave no program with exactly one fault.")
        return "\n".join(lines)


def fuzz(engine, seeds, first=0, show=(), **options):
    """Judges that many failing programs, and prints those whose verdicts are in `show`."""
    module = importlib.import_module(f"tests.adapters.{engine}.fuzz.trials")
    tally, last_judged = Tally(), first
    with tempfile.TemporaryDirectory() as folder, module.trials(Path(folder), **options) as trial_of:
        for seed in itertools.count(first):
            if tally.verdicts.total() == seeds:
                return tally
            assert seed - last_judged < _MOST_SKIPPED_IN_A_ROW, "the programs do not fail as planned"
            trial = trial_of(seed)
            verdict = None if trial is None else verdict_on(trial)
            if verdict is None or (verdict not in (CERTAIN, CANDIDATES) and trial.has_another_fault()):
                tally.skipped += 1
                continue
            last_judged = seed
            tally.verdicts[verdict] += 1
            if trial.kind:
                tally.by_kind[trial.kind][verdict] += 1
            if verdict == WRONG:
                tally.wrong.append(_describe(seed, trial, verdict))
            if verdict in show:
                print(_describe(seed, trial, verdict), flush=True)
            if trial.is_upstream is not None:
                is_shown = shows_upstream(trial)
                tally.upstream[is_shown] += 1
                if not is_shown and UPSTREAM_MISSED in show:
                    print(_describe(seed, trial, UPSTREAM_MISSED), flush=True)


def _describe(seed, trial, verdict):
    lines = [f"== seed {seed}: {verdict} ({trial.kind})"]
    lines += [f"{number:3} {line}" for number, line in enumerate(trial.source.splitlines(), 1)]
    lines.append(f"{trial.error!r:.300}")
    report = None if trial.error is None else tracer.explain(trial.error)
    if report is not None:
        lines += [str(report), trial.false_detail(report) or ""]
    return "\n".join(lines)
