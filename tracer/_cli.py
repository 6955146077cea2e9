"""The console script of an editable install of 0.1 names this module."""

from ._start.cli import main as main
