"""The tracer's state on an exception, in the C field that c/exceptions.c describes. ctypes reaches it."""

from __future__ import annotations

from typing import Any

from ..tables import WeakTable

try:
    import ctypes
except ImportError:  # a build without libffi, or a subinterpreter of 3.12
    ctypes = None  # type: ignore[assignment]

_DICT, _ARGS, _NOTES = range(3)  # the first fields of PyBaseExceptionObject

_beside: WeakTable[Any] = WeakTable()  # serves where the field is out of reach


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


def keep_state[State](exception: BaseException, state: State) -> State:
    """Like `dict.setdefault`."""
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


def drop_empty_dict(exception: BaseException) -> None:
    if not _IS_IN_REACH:
        return
    field, attributes = _field(exception, _DICT), vars(exception)
    address = id(attributes)
    if not attributes and field.value == address:
        field.value = None
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(attributes))
