"""Django: lazy QuerySets, `on_commit` callbacks and tasks.

The frames of its ORM and its tasks are hidden. The rest of Django stays a library, whose frames fold.

Direct changes to `queryset.query` are not seen, nor are the calls that built a query before it was pickled.
"""

from __future__ import annotations

import sys
from functools import partial
from itertools import takewhile
from types import FrameType

from .. import Adapter, Blame, Origin, Probe, Resumes, attach, capture, origin_of, owner_of, set_origin
from ._kit import callers_of, entries_of, forget_locals, frames_of, keep_with, kept_with, lines_of
from ._kit.jobs import first_of_the_program, name_of_failed
from ._kit.processes import warns_of_new_processes
from ._kit.statements import are_one_statement

# Building QuerySets
#
# Each call in a chain copies the QuerySet's `Query`, as does using it as a subquery. So these steps are kept
# beside the Query, and follow it into the queries that it becomes a part of.

# Oldest first, by the id of each origin, so that a loop adds its line once. None is a step that was not seen.
type Steps = dict[int, Origin | None]

_UNKNOWN: Steps = {0: None}
_MOST_STEPS = 64


def _steps_of(query: object) -> Steps:
    steps: Steps | None = kept_with(query)
    if steps is not None:
        return steps
    start = origin_of(query)
    return _UNKNOWN if start is None else {id(start): start}


def _keep(query: object, steps: Steps) -> None:
    if len(steps) > _MOST_STEPS:
        steps = dict(list(steps.items())[-_MOST_STEPS // 2 :]) | _UNKNOWN
    keep_with(query, steps)


def _query_copied(frame: FrameType, copy: object) -> None:
    origin = capture()
    _keep(copy, {**_steps_of(frame.f_locals["self"]), id(origin): origin})


def _query_merged(part: str, whole: str, frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    _keep(variables[whole], _steps_of(variables[whole]) | _steps_of(variables[part]))


def _with_its_unions(query: object) -> Steps:
    steps = _steps_of(query)
    for part in getattr(query, "combined_queries", ()):
        steps = _with_its_unions(part) | steps
    return steps


# QuerySets that fail

_QUERYSETS = "django.db.models.query"
_WITH_ARGUMENTS = ("QuerySet.aggregate", "QuerySet.update")  # these add to the query as they run it
_RUNNERS = (
    *_WITH_ARGUMENTS,
    *(f"QuerySet.{name}" for name in "_fetch_all _iterator _raw_delete count exists explain".split()),
    "BaseIterable._async_generator",
    "RawQuerySet._fetch_all",
    "RawQuerySet.iterator",
)
# These methods put the program's own SQL or expressions into a query, and are the likeliest to break it.
_WITH_SQL = frozenset("extra raw annotate alias aggregate update".split())
# These take names of fields, which Django checks only when the query runs.
_WITH_NAMES = frozenset("select_related only defer".split())
# These only start a chain, copy it, limit its rows or run it.
_PLAIN = frozenset(
    """__init__ __deepcopy__ all __getitem__ first last count exists delete __repr__ __iter__ __len__ __bool__
    _fetch_all _iterator _chain prefetch_related_objects""".split()
)
_ADVICE = "To tell them apart, evaluate the QuerySet after each of these calls."


def _run_failed(frame: FrameType, error: BaseException) -> None:
    user = next((each for each in callers_of(frame) if not _is_hidden(each)), frame)
    if not _is_in("asgiref", user):
        _blame_chain(error, frame, capture())


def _awaited_run_failed(frame: FrameType, error: BaseException) -> None:
    """An async method runs its query in another thread, where the statement that awaits it cannot be seen."""
    passed = takewhile(lambda each: _is_hidden(each) or _is_in("asgiref", each), frames_of(error))
    for runner in reversed(list(passed)):
        if _is_in(_QUERYSETS, runner) and runner.f_code.co_qualname in _RUNNERS:
            _blame_chain(error, runner, _stack_that_called(frame))


def _async_loop_began(frame: FrameType, _: None) -> None:
    """An error that is thrown into an async iterator may not have the loop's frame on its stack."""
    set_origin(frame.f_locals["self"], capture())
    forget_locals(frame)


def _blame_chain(error: BaseException, runner: FrameType, stack: Origin) -> None:
    if not isinstance(error, Exception):
        return
    queryset = runner.f_locals["self"]
    forget_locals(runner)
    if runner.f_code.co_name == "_async_generator":
        queryset = queryset.queryset
    fields = vars(queryset)  # reading `QuerySet.query` would apply a filter that Django has put off
    query = fields.get("_query", fields.get("query"))
    steps = [step and _outside_the_manager(step) for step in _with_its_unions(query).values()]
    if runner.f_code.co_qualname in _WITH_ARGUMENTS:
        if all(each.f_code.co_name != "execute_sql" for each in frames_of(error)):
            return  # Django refused the arguments
        steps.append(capture())
    elif runner.f_code.co_name == "_fetch_all" and fields.get("_result_cache") is not None:
        # Its own rows have come, so only prefetching was left to fail.
        steps = [step for step in steps if step is None or _method_of(step) == "prefetch_related"]

    uses = [use for use in (stack, origin_of(queryset)) if use is not None]

    def is_in_the_traceback(step: Origin) -> bool:
        return any(are_one_statement(step, use) for use in uses)

    shown = _of_the_application([step for step in steps if step is not None], error, stack)
    if all(map(is_in_the_traceback, shown)):
        return
    # A library's step, such as a filter that it takes from the request, is a candidate that is not shown.
    others = [step for step in steps if not any(step is each for each in shown)]
    is_complete = all(step is not None and _method_of(step) in _PLAIN for step in others)
    shown = [step for step in shown if _method_of(step) not in _PLAIN or not is_in_the_traceback(step)]
    label = f"a QuerySet of {getattr(fields.get('model'), '__name__', 'no model')}"
    likeliest = _WITH_NAMES if type(error).__name__ in ("FieldError", "FieldDoesNotExist") else _WITH_SQL
    attach(error, partial(_diagnose, shown, label, is_complete, likeliest), label=label)


def _outside_the_manager(step: Origin) -> Origin:
    """A manager of the program that only starts a chain adds nothing to it, so its caller's line counts."""
    if _method_of(step) != "__init__":
        return step
    inside = takewhile(lambda call: owner_of(call[0]) == "engine" or call[1] == "get_queryset", step.calls())
    entrances = [at for at, (_, name) in enumerate(inside) if name in ("manager_method", "all")]
    return step.without(range(max(entrances, default=0)))


def _of_the_application(steps: list[Origin], error: BaseException, stack: Origin) -> list[Origin]:
    programs = [step for step in steps if owner_of(step) == "program"]
    has_a_program = any(owner_of(file) == "program" for file, _ in stack.calls())
    if programs or has_a_program or first_of_the_program(error):
        return programs
    # With no frame of the program anywhere, the application is an installed package.
    django = tuple(sys.modules["django"].__path__)
    places = [(step, step.location()) for step in steps]
    return [step for step, place in places if place is not None and not place[0].startswith(django)]


def _diagnose(steps: list[Origin], label: str, is_complete: bool, likeliest: frozenset[str]) -> Blame:
    def rank(line: list[Origin]) -> tuple[bool, bool, bool]:
        methods = set(map(_method_of, line))
        return methods.isdisjoint(likeliest), methods.isdisjoint(_WITH_SQL), methods <= _PLAIN

    by_line: dict[tuple[object, ...], list[Origin]] = {}
    for step in steps:
        by_line.setdefault(lines_of(step), []).append(step)
    # In `Book.objects.popular()`, the calls in `popular` also show the line that began the chain.
    callers = {place[:depth] for place in by_line for depth in range(len(place))}
    for place in callers.intersection(by_line):
        if _PLAIN.issuperset(map(_method_of, by_line[place])):
            del by_line[place]
    newest_first = list(by_line.values())[::-1]
    lines = sorted(newest_first, key=rank)
    advice = _ADVICE if len(lines) > 1 else None
    # Of the calls on one line, the last one's carets span them all.
    return Blame([line[-1] for line in lines], label=label, certain=is_complete, advice=advice)


def _method_of(step: Origin) -> str:
    """The QuerySet's method that was called from outside the ORM."""
    inside = takewhile(lambda call: owner_of(call[0]) == "engine", step.calls())
    methods = [name for file, name in inside if file == sys.modules[_QUERYSETS].__file__]
    return methods[-1] if methods else "__init__"


def _stack_that_called(frame: FrameType) -> Origin:
    stack, call = capture(), (frame.f_code.co_filename, frame.f_code.co_name)
    if call not in stack.calls():
        return stack  # a `stack_fetcher` gave other frames
    return stack.without([stack.calls().index(call)])


def _is_in(package: str, frame: FrameType) -> bool:
    return f"{frame.f_globals.get('__name__')}.".startswith(f"{package}.")


def _is_hidden(frame: FrameType) -> bool:
    return owner_of(frame.f_code.co_filename) == "engine"


# Callbacks
#
# A connection keeps `(set of savepoints, function, robust)` for each callback. One function may be added from
# several lines, but the set is new each time, so it holds the origin. Django's loops unpack it into `_`.

_CALLBACK = Resumes("_", "in an on_commit callback added here")
# The functions that call a callback, and the variable in which each has it.
_CALLERS = {"run_and_clear_commit_hooks": "func", "captureOnCommitCallbacks": "callback", "on_commit": "func"}


def _callback_added(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    connection = variables["self"]
    if connection.in_atomic_block and connection.run_on_commit:
        savepoints, function, _robust = connection.run_on_commit[-1]
        if function is variables["func"]:
            set_origin(savepoints, capture())


def _callback_failed(frame: FrameType, error: BaseException) -> None:
    entries = entries_of(error)
    if len(entries) > 1 and entries[1].tb_frame.f_back is not frame:
        return  # it comes from the block of `captureOnCommitCallbacks`, and no callback raised it
    name = frame.f_code.co_name
    variables = dict(frame.f_locals)
    forget_locals(frame)
    # Outside a transaction the callback runs at once, but the log of a robust one lacks the callers.
    origin = capture() if name == "on_commit" else origin_of(variables.get("_"))
    if origin is not None:
        label = f"the on_commit callback {name_of_failed(variables[_CALLERS[name]], error)}"
        attach(error, origin, label=label, is_job=True)


def _error_logged(frame: FrameType, _: None) -> None:
    """Django catches the error of a robust callback, and only logs it."""
    error = sys.exception()
    catcher = next((each for each in callers_of(frame) if each.f_globals is not frame.f_globals), None)
    if error is not None and catcher and catcher.f_code.co_name in _CALLERS and _is_in("django", catcher):
        _callback_failed(catcher, error)


# Tasks


def _task_error_made(frame: FrameType, _: None) -> None:
    """The immediate backend runs a task within `enqueue`, and catches its error there.

    By now it has formatted the traceback for the task's result, which so stays as it would be untraced.
    """
    error, backend = sys.exception(), frame.f_back
    if error is not None and backend and backend.f_code.co_qualname == "ImmediateBackend._execute_task":
        function = backend.f_locals["task_result"].task.func
        forget_locals(backend)
        attach(
            error, _stack_that_called(frame), label=f"the task {name_of_failed(function, error)}", is_job=True
        )


_SQL = "django.db.models.sql.query"
_CONNECTION = "django.db.backends.base.base:BaseDatabaseWrapper"
_CAPTURE = "django.test.testcases:TestCase.captureOnCommitCallbacks"
_ASYNC_LOOPS = ("QuerySet.__aiter__", "QuerySet.aiterator", "RawQuerySet.__aiter__")
_combined = partial(_query_merged, "rhs", "self")
_nested = partial(_query_merged, "self", "query")

ADAPTER = Adapter(
    "django",
    [
        *(Probe(f"{_SQL}:{name}.__init__", builds=True) for name in ("Query", "RawQuery")),
        *(Probe(f"{_SQL}:{name}.clone", on_return=_query_copied) for name in ("Query", "RawQuery")),
        Probe(f"{_SQL}:Query.combine", on_return=_combined, reads="rhs"),
        Probe(f"{_SQL}:Query.resolve_expression", on_return=_nested, reads="query"),
        *(Probe(f"{_QUERYSETS}:{name}", on_raise=_run_failed) for name in _RUNNERS),
        *(Probe(f"{_QUERYSETS}:{name}", on_start=_async_loop_began) for name in _ASYNC_LOOPS),
        Probe("asgiref.sync:SyncToAsync.__call__", on_raise=_awaited_run_failed),
        # Under WSGI, an async view's `sync_to_async` returns to the request's thread through this executor.
        Probe(
            "asgiref.current_thread_executor:_WorkItem.run",
            handoff=Resumes("self.future", "in a pool job submitted here"),
            optional=True,
        ),
        Probe(f"{_CONNECTION}.on_commit", on_return=_callback_added, reads="func"),
        Probe(
            f"{_CONNECTION}.run_and_clear_commit_hooks",
            handoff=_CALLBACK,
            on_raise=_callback_failed,
            reads="func",
        ),
        Probe(_CAPTURE, handoff=_CALLBACK, on_raise=_callback_failed, reads="callback", optional=True),
        Probe("logging:Logger.error", on_start=_error_logged),
        Probe("django.tasks.base:TaskError.__init__", on_start=_task_error_made, optional=True),  # from 6.0
        warns_of_new_processes(
            "django.utils.autoreload:restart_with_reloader", "Django's reloader", reruns_the_program=True
        ),
    ],
    hide="django.db, django.shortcuts, django.tasks",
    own_work=(),
    relies_on=[
        f"{_CONNECTION}.run_on_commit",
        f"{_QUERYSETS}:QuerySet._query",
        f"{_QUERYSETS}:QuerySet._result_cache",
    ],
)
