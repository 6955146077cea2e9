from collections import Counter

import pytest

pytest.importorskip("torch", reason="PyTorch is large and optional; .ci/run tests it")

from tests.adapters.torch import torch_hunt


def test_a_planted_nan_or_write_never_gets_a_wrong_line():
    verdicts = torch_hunt.hunt(range(150))
    assert {seed: verdict for seed, verdict in verdicts.items() if "WRONG" in verdict} == {}
    counts = Counter(verdicts.values())
    assert min(counts["nan: exact"], counts["write: exact"], counts["healthy"]) >= 25
