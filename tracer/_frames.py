"""Pickles of origins name this module."""

from ._reports.frames import Frame as Frame
