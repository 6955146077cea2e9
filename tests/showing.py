"""Lets a test's warnings be shown, which pytest would only record."""

import gc
import sys
import warnings
from contextlib import contextmanager
from types import FunctionType

_NAME = "_showwarnmsg_impl"
# pytest has taken it out of its module, even while it collects tests.
_WRITER = next(each for each in gc.get_objects() if type(each) is FunctionType and each.__name__ == _NAME)


@contextmanager
def showing_warnings(action="always"):
    with warnings.catch_warnings():
        warnings.simplefilter(action)
        setattr(warnings, _NAME, _WRITER)
        if getattr(sys.flags, "context_aware_warnings", False):
            warnings._get_context().log = None
        yield
