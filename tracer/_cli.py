"""Console scripts name this module, and an editable install keeps the one that it was made with."""

from ._start.cli import main as main
