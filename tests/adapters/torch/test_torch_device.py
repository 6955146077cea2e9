"""PyTorch cannot unregister a device, and one changes how the other tests would run."""

from pathlib import Path

import pytest

from tests.support import ROOT, run_python

pytest.importorskip("torch", minversion="2.14", reason="PyTorch is large and optional")


def test_a_device_gets_the_same_notes_as_the_cpu():
    ran = run_python("-m", "pytest", "-q", Path(__file__).with_name("on_a_device.py"), cwd=ROOT)
    assert ran.returncode == 0, ran.stdout + ran.stderr
