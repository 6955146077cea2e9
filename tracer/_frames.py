"""Pickles of origins name this module."""

from ._render.frames import Frame as Frame
