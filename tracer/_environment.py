"""The .pth file of an editable install of 0.1 names this module."""

from ._start.environment import start as start
