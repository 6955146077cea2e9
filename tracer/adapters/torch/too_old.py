"""What is said where PyTorch is too old for the forward line of a failed node, or for the NaN check."""

from types import FrameType

import torch

from ... import attach, options
from .._kit import warn_once


def why_no_line() -> dict[str, str]:
    return {"no forward line": f"it takes PyTorch 2.14 or later, not {torch.__version__}"}


def say_why_there_is_no_line(frame: FrameType, error: BaseException) -> None:
    if isinstance(error, Exception):
        attach(error, None, label="in a backward pass", details=why_no_line(), printed=True)


def warn_of_an_idle_check(frame: FrameType, _: object) -> None:
    """Not before the first backward pass: the check may be meant for another engine."""
    if options().check_nan_inf:
        warn_once(
            f"tensors are not checked for NaN: that takes PyTorch 2.14 or later, not {torch.__version__}"
        )
