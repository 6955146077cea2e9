"""Pickles of origins name this module."""

from ._capture.origin import Origin as Origin
