"""From a class, a function or its name to the code objects that a probe can watch."""

from __future__ import annotations

from types import CodeType, FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_CO_VARARGS, _CO_VARKEYWORDS = 0x4, 0x8
# The attributes through which decorators, methods, properties and partial objects hold a function.
_WRAPPED = ("__wrapped__", "__func__", "fget", "func")
_MOST_WRAPPERS = 100


class Misfit(Exception):
    """A target that cannot be probed. The message gives the way out."""


def find(module: object, path: str) -> object:
    """`path` is a qualified name; after `<locals>` it goes on among nested code objects."""
    outer, _, nested = path.partition(".<locals>.")
    found = module
    for name in outer.split("."):
        if not hasattr(found, name):
            raise Misfit(f"{getattr(found, '__name__', 'it')} has no {name!r}")
        found = getattr(found, name)
    for name in nested.split(".<locals>.") if nested else ():
        codes = (c for c in code_of(found).co_consts if isinstance(c, CodeType) and c.co_name == name)
        if (found := next(codes, None)) is None:
            raise Misfit(f"{outer} defines no {name!r}")
    return found


def code_of(function: object) -> CodeType:
    """The innermost function's code: a wrapper shares its code with all else that it wraps."""
    inner, code = function, function if isinstance(function, CodeType) else None
    for _ in range(_MOST_WRAPPERS):
        if inner is None or isinstance(inner, type):
            break
        if isinstance(inner, FunctionType):
            code = inner.__code__
        inner = next((held for name in _WRAPPED if callable(held := getattr(inner, name, None))), None)
    if code is None:
        raise Misfit(
            "it has no Python code to watch (is it written in C?); mark a Python function that calls it, "
            "or use tracer.capture() and tracer.attach()"
        )
    return code


def argument_index(code: CodeType, name: str) -> int:
    count = code.co_argcount + code.co_kwonlyargcount
    count += bool(code.co_flags & _CO_VARARGS) + bool(code.co_flags & _CO_VARKEYWORDS)
    arguments = code.co_varnames[:count]
    if name not in arguments:
        raise Misfit(f"{code.co_qualname} has no argument {name!r}; it has {', '.join(arguments) or 'none'}")
    return arguments.index(name)


def constructors(root: type) -> Iterator[tuple[CodeType, bool, bool]]:
    """For a class and its subclasses: the code that makes one, if it is `__init__`, and if it is shared."""
    classes, found = [root], False
    for cls in classes:
        classes += type.__subclasses__(cls)
        for name in ("__init__", "__new__"):
            owner = next(base for base in cls.__mro__ if name in vars(base))
            try:
                code = code_of(vars(owner)[name])
            except Misfit:
                continue
            if name == "__new__" or code.co_argcount:
                found = True
                yield code, name == "__init__", root not in owner.__mro__
                break
    if not found:
        raise Misfit(
            "it has no __init__ or __new__ written in Python; give it one (@tracer.builds goes above "
            "@dataclass), or mark a Python function that makes it"
        )
