"""The tracer's state on an exception, in the C field that c/exceptions.c describes. ctypes reaches it."""

from __future__ import annotations

import sys
from inspect import CO_COROUTINE
from types import CodeType
from typing import TYPE_CHECKING, Any

from ..tables import WeakTable
from .running import count_report

if TYPE_CHECKING:
    from ..._blame.report import Report

try:
    import ctypes
except ImportError:  # a build without libffi, or a subinterpreter of 3.12
    ctypes = None  # type: ignore[assignment]

_DICT, _ARGS, _NOTES = range(3)  # the first fields of PyBaseExceptionObject

_beside: WeakTable[Any] = WeakTable()  # serves where the field is out of reach


class State:
    report: Report | None = None  # None if making it failed, or while `number` is still 0
    number = 0  # counts reports, to tell which ops began later; 0 if it came out of a pickle
    is_attached = False  # the note is in `__notes__`
    waiting: object = None  # set while the note is to be added to printed tracebacks
    # The outermost entry of the traceback when the report was stored. Holding it would keep frames alive.
    top_id = 0
    top_code: CodeType | None = None
    top_traces_lines = False


def _field(exception: BaseException, index: int) -> ctypes.c_void_p:
    if not issubclass(type(exception), BaseException):
        raise TypeError(f"expected an exception, not a {type(exception).__name__}")
    offset = object.__basicsize__ + index * ctypes.sizeof(ctypes.c_void_p)
    return ctypes.c_void_p.from_address(id(exception) + offset)


def _fields_fit() -> bool:
    sample = ValueError("sample")
    sample.add_note("sample")
    found = [_field(sample, index).value for index in (_DICT, _ARGS, _NOTES)]
    return found == [id(vars(sample)), id(sample.args), None]


_IS_IN_REACH = ctypes is not None and _fields_fit()


def state_of(exception: BaseException) -> Any:
    if not _IS_IN_REACH:
        return _beside.get(exception)
    field = _field(exception, _NOTES)
    return ctypes.cast(field, ctypes.py_object).value if field.value else None


def ensure_state(exception: BaseException) -> State:
    state = State()
    if not _IS_IN_REACH:
        if exception not in _beside and type(exception).__weakrefoffset__:
            _beside[exception] = state
        return _beside.get(exception) or state
    field, address = _field(exception, _NOTES), id(state)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(state))  # the reference that the exception will own
    # With no call in these two lines, the GIL keeps them together.
    if not field.value:
        field.value = address
    if field.value != address:
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(state))
    held: State = state_of(exception)
    return held


def store_report(exception: BaseException, report: Report, is_job: bool, last_number: int) -> State | None:
    """None if another thread has stored a report since the caller read `last_number`."""
    top, number = exception.__traceback__, count_report()
    top_id, code, traces_lines = 0, None, False
    if top is not None:
        frame = top.tb_frame
        if is_job and frame.f_code.co_flags & CO_COROUTINE and sys.exception() is not exception:
            # The frame has run its last line. This idle flag tells it from a later one at its address.
            frame.f_trace_lines = False
        top_id, code, traces_lines = id(top), frame.f_code, frame.f_trace_lines
    state = ensure_state(exception)
    # With no call in these lines, the GIL keeps them together.
    if state.number != last_number:
        return None
    state.report, state.number = report, number
    state.top_id, state.top_code, state.top_traces_lines = top_id, code, traces_lines
    return state


def attributes_of(exception: BaseException) -> dict[str, Any] | None:
    """Its `__dict__`, if it has one yet. `vars` would make one, which changes the exception's pickle."""
    reduced: Any = BaseException.__reduce__(exception)
    return reduced[2] if len(reduced) > 2 else None


def drop_empty_dict(exception: BaseException) -> None:
    if not _IS_IN_REACH:
        return
    field, attributes = _field(exception, _DICT), vars(exception)
    address = id(attributes)
    if not attributes and field.value == address:
        field.value = None
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(attributes))
