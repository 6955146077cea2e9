"""Start-up hooks name this module, and an editable install keeps the one that it was made with."""

from ._start.environment import start as start
