"""From a class, a function or its name to the code objects that a probe can watch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, FunctionType

# The attributes through which decorators, methods, properties and partial objects hold a function.
_WRAPPED = ("__wrapped__", "__func__", "fget", "func")
_MOST_WRAPPERS = 100


class DoesNotFit(Exception):
    """An engine is not as it was described. The message says how, or gives the way out."""


class Constructor:
    def __init__(self, code: CodeType, is_init: bool, is_inherited: bool) -> None:
        self.code = code
        self.is_init = is_init  # and not __new__
        self.is_inherited = is_inherited  # from outside the marked class, so it makes other objects too


def find(module: object, path: str) -> object:
    first, *others = find_all(module, path)
    if others:
        raise DoesNotFit(f"{path} is the name of {len(others) + 1} functions")
    return first


def find_all(module: object, path: str) -> list[object]:
    """`path` is a qualified name; after `<locals>` it goes on among nested code objects.

    A function may define one name several times, as in the two branches of an `if`.
    """
    outer, *nested = path.split(".<locals>.")
    found = module
    for name in outer.split("."):
        if not hasattr(found, name):
            raise DoesNotFit(f"{getattr(found, '__name__', 'it')} has no {name!r}")
        found = getattr(found, name)
    matches = [found]
    for name in nested:
        matches = [code for match in matches for code in _nested_in(code_of(match)) if code.co_name == name]
        if not matches:
            raise DoesNotFit(f"{outer} defines no {name!r}")
    return matches


def code_of(function: object) -> CodeType:
    """The innermost function's code: a wrapper shares its code with all else that it wraps."""
    if isinstance(function, CodeType):
        return function
    code = None
    for _ in range(_MOST_WRAPPERS):
        if function is None or isinstance(function, type):
            break
        if isinstance(function, FunctionType):
            code = function.__code__
        function = _wrapped_by(function)
    if code is None:
        raise DoesNotFit(
            "it has no Python code to watch (is it written in C?); mark a Python function that calls it, "
            "or use tracer.capture() and tracer.attach()"
        )
    return code


def argument_index(code: CodeType, name: str) -> int:
    count = code.co_argcount + code.co_kwonlyargcount
    count += bool(code.co_flags & CO_VARARGS) + bool(code.co_flags & CO_VARKEYWORDS)
    arguments = code.co_varnames[:count]
    if name not in arguments:
        known = ", ".join(arguments) or "none"
        raise DoesNotFit(f"{code.co_qualname} has no argument {name!r}; it has {known}")
    return arguments.index(name)


def constructors(root: type) -> list[Constructor]:
    """The code that makes an instance of this class, and of each subclass."""
    classes, found = [root], []
    for cls in classes:
        classes += type.__subclasses__(cls)
        for name in ("__init__", "__new__"):
            owner = next(base for base in cls.__mro__ if name in vars(base))
            try:
                code = code_of(vars(owner)[name])
            except DoesNotFit:
                continue
            if name == "__new__" or code.co_argcount:
                found.append(Constructor(code, name == "__init__", root not in owner.__mro__))
                break
    if not found:
        raise DoesNotFit(
            "it has no __init__ or __new__ written in Python; give it one (@tracer.builds goes above "
            "@dataclass), or mark a Python function that makes it"
        )
    return found


def check_variables(code: CodeType, names: Iterable[str]) -> None:
    for name in names:
        if name not in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            raise DoesNotFit(f"{code.co_qualname} has no variable {name!r}")


def check_frame(module: object, path: str, variables: Iterable[str]) -> None:
    """For a function whose frames an adapter knows by their name."""
    for code in map(code_of, find_all(module, path)):
        if code.co_name != path.rpartition(".")[2]:
            raise DoesNotFit(f"its frames are now named {code.co_name!r}")
        check_variables(code, variables)


def check_member(module: object, path: str) -> None:
    """The last name may be one that only instances have. Then the methods of their class must use it."""
    outer, _, name = path.rpartition(".")
    holder = find(module, outer) if outer and "<locals>" not in path else None
    if not isinstance(holder, type):
        find_all(module, path)
    elif not any(name in vars(base) for base in holder.__mro__) and name not in _names_used_by(holder):
        find_all(module, path)  # which says what is missing


def _names_used_by(cls: type) -> Iterator[str]:
    for base in cls.__mro__:
        for member in list(vars(base).values()):
            if isinstance(member, FunctionType | property | classmethod):
                try:
                    yield from code_of(member).co_names
                except DoesNotFit:
                    continue


def _nested_in(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _wrapped_by(wrapper: object) -> object:
    for name in _WRAPPED:
        held = getattr(wrapper, name, None)
        if callable(held):
            return held
    return None
