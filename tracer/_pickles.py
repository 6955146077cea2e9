"""Pickles name these functions, so this module stays where it is when their code moves."""

from ._blame.report import unpickle_report as unpickle_report
from ._capture.origin import unpickle_origin as unpickle_origin
