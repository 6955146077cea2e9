"""All that runs in Dask's other processes. `shipping` sends this file to them as source text.

It needs nothing installed there but Dask, and it must load on every Python that Dask supports, from 3.10.
In order, it has the facts that a task's frames give, the NaN check, the probes of a pool's process and of
a worker, and the scheduler's count of traced clients. The client uses the first two for its own tasks too.
"""

from __future__ import annotations

import logging
import os
import pickle
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodDescriptorType, MethodType
from typing import Any, TypedDict
from zlib import crc32

NAME = "op-tracer-5"  # of both plugins, and of the topic of their events
ANNOTATION = "op-tracer-check-nan-inf"  # on the tasks of a client that has that option
MARKER = b"\0op-tracer facts 5\0"

# TaskFacts: which task failed or warned, and on what.

PYTHON_FUNCTION = "def "  # starts the name of a function that is not Dask's, and that a traceback would show
_MOST_ARGUMENTS = 200
_MOST_LINKED = 64  # exceptions whose reports are sent with one failure
_RUN_A_TASK = (("dask.local", "execute_task"), ("distributed.worker", "_run_task"))
# Any other message may hold the program's data.
_OF_NUMPY = re.compile(r"(invalid value|divide by zero|overflow|underflow) encountered in (scalar )?\w+")
_FINALISERS = ("__del__", "_warn_unawaited_coroutine")
# The objects that stand for a file, and the attributes that lead to its path.
_PATHS = {
    "fsspec.OpenFile": ["path"],
    "pyarrow.ParquetFileFragment": ["path"],
    "xarray.NetCDF4ArrayWrapper": ["datastore._manager._args"],
    "xarray.H5NetCDFArrayWrapper": ["datastore._manager._args"],
    "xarray.ScipyArrayWrapper": ["datastore._manager._args"],
    "zarr.Array": ["store.root", "store.path"],
}


class TaskFacts(TypedDict):
    keys: list[Any]  # of the task and of those fused into it, down to the one that failed
    may_be_fused: bool  # the last key may stand for several ops
    functions: list[str]  # in the traceback below it, outermost first
    maps: list[str] | None  # the functions of a bag's maps on the way, outermost first; None without frames
    is_mapping: bool  # the last of those had its item, so its function was called
    missing: str | None  # a digest of the key that a KeyError names
    column: str | None  # that was being assigned
    file: str | None  # the base name of the file at hand
    warning: str | None  # its category and place, if the task only warned
    reports: dict[str, dict[str, Any]]  # that were made inside the task, by the paths of `linked_to`


def empty_facts() -> TaskFacts:
    return TaskFacts(
        keys=[],
        may_be_fused=False,
        functions=[],
        maps=None,
        is_mapping=False,
        missing=None,
        column=None,
        file=None,
        warning=None,
        reports={},
    )


def read_facts(error: BaseException) -> TaskFacts:
    facts = _read_frames(frames_of(error))
    if type(error) is KeyError and len(error.args) == 1:
        facts["missing"] = digest_of(error.args[0])
    return facts


def _read_frames(frames: Iterable[FrameType]) -> TaskFacts:
    facts = empty_facts()
    maps: list[str] = []
    facts["maps"] = maps
    inside: list[FrameType] = []  # from the innermost task with a key
    has_left_dask = False
    for frame in frames:
        module, function = str(frame.f_globals.get("__name__")), frame.f_code.co_qualname
        if not has_left_dask and (module, function) == ("dask._task_spec", "Task.__call__"):
            task = frame.f_locals["self"]
            if _reads_a_block(task) and facts["keys"] and not facts["may_be_fused"]:
                inside.append(frame)
                continue
            facts["keys"].append(task.key)
            facts["may_be_fused"] = is_fused(task)
            if task.key is not None:
                inside = []
        elif not facts["keys"]:
            continue
        elif module in ("dask.local", "distributed.client"):
            break  # further tasks belong to a graph that this task computed
        elif (module, function) == ("dask.bag.core", "_MapChunk.__next__"):
            maps.append(name_of_function(frame.f_locals["self"].f))
            facts["is_mapping"] = "vals" in frame.f_locals
        elif (module, function) == ("dask.dataframe.dask_expr._expr", "assign") and not has_left_dask:
            if type(frame.f_locals.get("name")) is str:
                facts["column"] = frame.f_locals["name"]
        elif module.startswith(("dask.bag.", "toolz.")):
            if function != "reify":  # which every step has
                facts["functions"].append(function)
        elif not module.startswith("dask."):
            has_left_dask = True
            facts["functions"].append(_name_of_code(frame.f_code))
        inside.append(frame)
    facts["file"] = find_file(inside)
    return facts


def shown_in(shower: FrameType) -> dict[str, Any]:
    """The `message`, `category`, `filename` and `lineno` that `warnings` formats, or `logging` captures."""
    variables = shower.f_locals
    if "msg" in variables:
        return dict(vars(variables["msg"]))
    return dict(variables)


def read_warning(shower: FrameType, *, nested: bool) -> TaskFacts:
    """From the stack of a warning that is being shown. If `nested`, a task's own graph goes before it."""
    frames: list[FrameType] = []
    in_a_task = 0  # how many of those
    frame: FrameType | None = shower
    while frame is not None and not (nested and in_a_task):
        if frame.f_code.co_name in _FINALISERS:
            return empty_facts()  # the collector runs those in the middle of any task
        frames.append(frame)
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) in _RUN_A_TASK:
            in_a_task = len(frames)
        frame = frame.f_back
    shown = shown_in(shower)
    if issubclass(shown["category"], ResourceWarning):
        return empty_facts()
    facts = _read_frames(reversed(frames[:in_a_task]))
    facts["warning"] = f"{shown['category'].__name__} at {shown['filename']}:{shown['lineno']}"
    words = [each for each in getattr(shown["message"], "args", ())[:1] if type(each) is str]
    if words and _OF_NUMPY.fullmatch(words[0]):
        facts["warning"] = f"{facts['warning']}: {words[0]}"
    return facts


def is_fused(task: Any) -> bool:
    return type(task.func) is FunctionType and task.func.__name__ == "_execute_subgraph"


def _reads_a_block(task: Any) -> bool:
    """`read_csv` pastes such a task, with its key, into each of its own."""
    return type(task.key) is str and task.key.startswith("read-block-")


def name_of_function(function: Any) -> str:
    """The same in every process. It runs no code of the program's."""
    while type(function) is partial:
        function = function.func
    if type(function) is MethodType:
        function = function.__func__
    if type(function) is FunctionType and not str(function.__module__).startswith(("dask.", "toolz.")):
        return _name_of_code(function.__code__)
    if type(function) in (FunctionType, BuiltinFunctionType, MethodDescriptorType, type):
        return str(function.__qualname__)
    return type(function).__qualname__


def digest_of(key: object) -> str | None:
    """A key may be the program's data, so it is not kept."""
    if type(key) not in (str, int):
        return None
    return str(crc32(ascii(key).encode()))


def _name_of_code(code: CodeType) -> str:
    """Not by its file: cloudpickle drops that from the functions of a script."""
    digest = crc32(code.co_code + code.co_linetable + ascii(code.co_names).encode())
    return f"{PYTHON_FUNCTION}{code.co_qualname}:{code.co_firstlineno}:{digest}"


def names_inside(function: Any) -> Iterator[str]:
    """Of the generator expressions and functions that are written in it, and may run after it returns."""
    if type(function) is FunctionType and name_of_function(function).startswith(PYTHON_FUNCTION):
        codes = [function.__code__]
        for code in codes:
            codes += [each for each in code.co_consts if type(each) is CodeType]
        yield from map(_name_of_code, codes[1:])


def find_file(frames: list[FrameType]) -> str | None:
    """The innermost call of a reader or writer that has exactly one file in hand.

    If a library renames what is read here, the note only lacks the file's name.
    """
    for frame in reversed(frames):
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith(("dask.", "xarray.backends.", "zarr.core.array")):
            continue
        held = dict(frame.f_locals)
        paths = {path for value in held.values() for path in _paths_in(value)}
        if frame.f_code.co_qualname == "Task.__call__":
            paths = set(_paths_in_task(held["self"], held["self"].key))
        elif "parquet" in module and "read" in frame.f_code.co_name and type(held.get("path")) is str:
            paths = {held["path"]}
        if len(paths) == 1:
            # The query of a URL may hold a secret.
            return os.path.basename(paths.pop().partition("?")[0].rstrip("/")) or None
    return None


def _paths_in_task(part: Any, key: Any, depth: int = 6) -> Iterator[str]:
    inner: Any = ()
    if type(part) in (list, tuple):
        inner = part[:_MOST_ARGUMENTS]
    elif type(part) is dict and "piece" in part:  # of a Parquet file
        yield from [path for path in part["piece"][:1] if type(path) is str]
    elif type(part).__module__ != "dask._task_spec":
        yield from _paths_in(part)
    elif type(part).__name__ == "DataNode":
        inner = [part.value]
    elif hasattr(part, "args") and (part.key in (None, key) or _reads_a_block(part)):
        inner = [*part.args[:_MOST_ARGUMENTS], *part.kwargs.values()]
    if depth:
        for each in inner:
            yield from _paths_in_task(each, key, depth - 1)


def _paths_in(holder: Any) -> Iterator[str]:
    kind = type(holder)
    for chain in _PATHS.get(f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}", ()):
        found = holder
        for name in chain.split("."):
            found = getattr(found, name, None)
        if type(found) is tuple and found:
            found = found[0]
        if isinstance(found, str | os.PathLike):
            yield str(os.fspath(found))
            return


def frames_of(error: BaseException) -> Iterator[FrameType]:
    entry = error.__traceback__
    while entry is not None:
        yield entry.tb_frame
        entry = entry.tb_next


def linked_to(error: BaseException) -> list[tuple[str, BaseException]]:
    """The exception, its causes, contexts and members, each with a path that finds it again in a copy."""
    found = [("", error)]
    for path, each in found:
        links = [("cause", each.__cause__), ("context", each.__context__)]
        if sys.version_info >= (3, 11) and isinstance(each, BaseExceptionGroup):
            links += [(str(index), member) for index, member in enumerate(each.exceptions[:_MOST_LINKED])]
        for name, linked in links:
            is_new = not any(linked is known for _, known in found)
            if linked is not None and is_new and len(found) < _MOST_LINKED:
                found.append((f"{path}/{name}", linked))
    return found


def _reports_on(error: BaseException) -> dict[str, dict[str, Any]]:
    """A report is not pickled with its exception. Only a process that has loaded the tracer has any."""
    for name in ("_op_tracer", "tracer"):
        names = getattr(sys.modules.get(name), "__dict__", {})
        if "TracerWarning" in names and "explain" in names:  # the program may have a `tracer` of its own
            reports = {path: names["explain"](each) for path, each in linked_to(error)}
            return {path: report.to_dict() for path, report in reports.items() if report is not None}
    return {}


# The NaN check.

_KINDS = ("divide", "over", "invalid")


class NanCheck:
    """Raises where NumPy would have warned, from its making to `end`, in one thread.

    What a task silences with `np.errstate` or a warning filter stays silent. NumPy's mode "raise" would not
    heed the filter.
    """

    def __init__(self, numpy: Any) -> None:
        self.is_on = True
        self._older_filters = {id(each): each for each in _filters()}
        kinds = [kind for kind in _KINDS if numpy.geterr()[kind] == "warn"]
        if numpy.geterrcall() is None:
            self._state = numpy.errstate(call=self, **dict.fromkeys(kinds, "log"))
        else:  # the program's own callback must stay
            self._state = numpy.errstate(**dict.fromkeys(kinds, "raise"))
        self._state.__enter__()

    def end(self) -> None:
        self.is_on = False  # work that a task started may have a copy of its context
        self._state.__exit__(None, None, None)

    def write(self, text: str) -> None:
        """NumPy calls this in place of warning."""
        message = text.removeprefix("Warning: ").strip()
        module = str(sys._getframe(1).f_globals.get("__name__"))
        if self.is_on and not self._is_expected(message, module):
            raise FloatingPointError(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _is_expected(self, message: str, module: str) -> bool:
        """A filter of the whole program does not count, or it would turn the check off in silence."""
        for each in _filters():
            _, messages, category, modules, _ = each
            if id(each) not in self._older_filters and issubclass(RuntimeWarning, category):
                if _matches(messages, message) and _matches(modules, module):
                    return True
        return False


def _filters() -> list[Any]:
    """From Python 3.14 each context may have its own."""
    return list(getattr(warnings, "_get_filters", lambda: warnings.filters)())


def _matches(pattern: Any, text: str) -> bool:
    if pattern is None or isinstance(pattern, str):
        return pattern in (None, text)
    return pattern.match(text) is not None


def _begin_check() -> NanCheck | None:
    try:
        import numpy
    except ImportError:
        return None
    return NanCheck(numpy)


# Probes. They let no error of their own out.

_Handler = Callable[[FrameType, Any], None]
_TOOL_NAME = f"{NAME} in a Dask worker"


def _raise_if_interruption(error: Exception) -> None:
    """Re-raises what a signal handler raised. Only a handler is given the frame that called it.

    This is a small twin of the kit's function, which a worker may not have installed.
    """
    for frame in list(frames_of(error))[1:]:
        given = list(frame.f_locals.values())
        given += [item for value in given if type(value) is tuple for item in value[-1:]]
        if any(value is frame.f_back for value in given if value is not None):
            raise error


class _Probes:
    """Holds a `sys.monitoring` tool id. Each probe is a function, the name of an event and a handler."""

    def __init__(self, *probes: tuple[Any, str, _Handler]) -> None:
        monitoring = sys.monitoring
        self._codes = [function.__code__ for function, _, _ in probes]
        self._handlers: dict[int, dict[int, _Handler]] = {}  # by event, and then by the id of the code
        for function, name, handler in probes:
            self._handlers.setdefault(getattr(monitoring.events, name), {})[id(function.__code__)] = handler
        self._tool = next(tool for tool in (3, 4, 5) if monitoring.get_tool(tool) is None)
        monitoring.use_tool_id(self._tool, _TOOL_NAME)
        for event, handlers in self._handlers.items():
            monitoring.register_callback(self._tool, event, _callback_for(handlers))
        for code in self._codes:
            events = sum(event for event, handlers in self._handlers.items() if id(code) in handlers)
            monitoring.set_local_events(self._tool, code, events)

    def remove(self) -> None:
        # Before Python 3.14, `free_tool_id` leaves events and callbacks in place.
        for code in self._codes:
            sys.monitoring.set_local_events(self._tool, code, 0)
        for event in self._handlers:
            sys.monitoring.register_callback(self._tool, event, None)
        sys.monitoring.free_tool_id(self._tool)


def _callback_for(handlers: dict[int, _Handler]) -> Callable[..., None]:
    def callback(code: CodeType, offset: int, value: object = None) -> None:
        try:
            handlers[id(code)](sys._getframe(1), value)
        except Exception as error:
            _raise_if_interruption(error)

    return callback


def _on_warnings(send: Callable[[TaskFacts], None]) -> list[tuple[Any, str, _Handler]]:
    def shown(frame: FrameType, _: None) -> None:
        facts = read_warning(frame, nested=False)
        if facts["keys"]:
            send(facts)

    showers = vars(warnings)["_formatwarnmsg"], vars(logging)["_showwarning"]
    return [(shower, "PY_START", shown) for shower in showers]


# In a process of the pool that Dask's process scheduler makes.


class _Delivery:
    """As the client unpickles this, it calls `receiver(*arguments)`, which returns the task's outcome."""

    def __init__(self, receiver: str, *arguments: object) -> None:
        self._names = {"receiver": receiver.split(":"), "arguments": arguments}

    def __reduce__(self) -> tuple[Any, ...]:
        # By name, since this process need not be able to import it.
        return eval, ("getattr(__import__('sys').modules[receiver[0]], receiver[1])(*arguments)", self._names)


def probe_pool_process(then: Callable[[], object], receiver: str, run: int, checks: bool) -> None:
    # TaskFacts is pickled at once, so that a fault in it cannot keep the batch's outcomes from the client.
    warned: list[bytes] = []
    failures: dict[Any, bytes] = {}  # by the key of the task
    nan_checks: list[NanCheck | None] = []

    def before_packing(frame: FrameType, _: None) -> None:
        error = frame.f_locals["e"]
        facts = read_facts(error)
        facts["reports"] = _reports_on(error)
        if frame.f_back is not None:
            failures[frame.f_back.f_locals["key"]] = pickle.dumps(facts)

    def batch_started(frame: FrameType, _: None) -> None:
        if _is_called_by_the_pool(frame) and checks:
            nan_checks.append(_begin_check())

    def batch_ended(frame: FrameType, outcomes: list[object]) -> None:
        if not _is_called_by_the_pool(frame):
            return
        for check in filter(None, nan_checks):
            check.end()
        if warned or failures:
            outcomes[-1] = _Delivery(receiver, run, warned.copy(), failures.copy(), outcomes[-1])
        nan_checks.clear()
        warned.clear()
        failures.clear()

    try:
        from dask.local import batch_execute_tasks
        from dask.multiprocessing import pack_exception

        _Probes(
            (pack_exception, "PY_START", before_packing),
            (batch_execute_tasks, "PY_START", batch_started),
            (batch_execute_tasks, "PY_RETURN", batch_ended),
            *_on_warnings(lambda facts: warned.append(pickle.dumps(facts))),
        )
    except Exception as error:  # the client then lists candidates
        _raise_if_interruption(error)
    then()


def _is_called_by_the_pool(batch: FrameType) -> bool:
    """And not by a task that computes a graph of its own."""
    return batch.f_back is not None and batch.f_back.f_globals["__name__"] == "concurrent.futures.process"


# In a worker of `distributed`.

_CATCH_A_TASKS_ERROR = ("_run_task_simple", "_run_task_async")


class _WorkerProbes:
    """One for each process, however many workers share it."""

    def __init__(self) -> None:
        from distributed import worker as module
        from distributed.core import error_message

        self._checks: dict[int, NanCheck | None] = {}  # by thread
        self._probes = _Probes(
            (error_message, "PY_RETURN", self._after_packing),
            (vars(module)["_run_task"], "PY_START", self._task_started),
            (vars(module)["_run_task"], "PY_RETURN", self._task_ended),
            *_on_warnings(lambda facts: module.get_worker().log_event(NAME, pickle.dumps(facts))),
        )

    def remove(self) -> None:
        self._probes.remove()
        for check in filter(None, list(self._checks.values())):
            check.is_on = False  # only its own thread could end it

    def _after_packing(self, frame: FrameType, message: dict[str, Any]) -> None:
        error = sys.exc_info()[1] or frame.f_locals["e"]
        facts = read_facts(error)
        if frame.f_back is not None and frame.f_back.f_code.co_name in _CATCH_A_TASKS_ERROR:
            facts["reports"] = _reports_on(error)
        if facts["keys"] or facts["reports"]:
            # pickle ignores what follows its end, so a client that is not traced sees no difference.
            message["exception"].data += MARKER + pickle.dumps(facts)

    def _task_started(self, frame: FrameType, _: None) -> None:
        variables = frame.f_locals
        task = variables["execution_state"]["worker"].state.tasks[variables["key"]]
        if ANNOTATION in (task.annotations or ()):
            self._checks[threading.get_ident()] = _begin_check()

    def _task_ended(self, frame: FrameType, _: object) -> None:
        check = self._checks.pop(threading.get_ident(), None)
        if check is not None:
            check.end()


def make_worker_plugin() -> Any:
    from distributed import Worker, WorkerPlugin

    def probes_in_use() -> _WorkerProbes | None:
        """Each worker loads its own copy of this file, so those of one process meet through their plugins."""
        plugins = [getattr(worker, "plugins", {}).get(NAME) for worker in list(Worker._instances)]
        return next((plugin.probes for plugin in plugins if plugin and plugin.probes), None)

    class Plugin(WorkerPlugin):
        probes: _WorkerProbes | None = None

        def setup(self, worker: Any) -> None:
            if not hasattr(sys, "monitoring"):
                return  # before Python 3.12; the client then lists candidates
            try:
                self.probes = probes_in_use() or _WorkerProbes()
            except Exception as error:  # the same
                _raise_if_interruption(error)

        def teardown(self, worker: Any) -> None:
            probes, self.probes = self.probes, None
            if probes is not None and probes_in_use() is None:
                probes.remove()

    return Plugin()


async def remove_worker_plugin(dask_worker: Any) -> None:
    """Dask's own request logs an error if it meets a worker that is closing, which removes all plugins."""
    if NAME in dask_worker.plugins and dask_worker.status.name != "closing":
        await dask_worker.plugin_remove(NAME)


# In the scheduler of `distributed`. Only it learns of a client that was killed, so it keeps the count.


async def take_lease(lease: str, client: str, plugin: bytes, remover: bytes, dask_scheduler: Any) -> None:
    """`plugin` and `remover` unpickle to the worker plugin and to `remove_worker_plugin`."""
    if client not in dask_scheduler.clients:
        return  # it has gone already, so nothing would end the lease
    if NAME not in dask_scheduler.plugins:
        dask_scheduler.add_plugin(_make_scheduler_plugin(dask_scheduler, plugin, remover), name=NAME)
    keeper = dask_scheduler.plugins[NAME]
    keeper.leases[lease] = client
    dask_scheduler.subscribe_topic(NAME, client)
    await keeper.update_workers()


async def end_lease(lease: str, dask_scheduler: Any) -> None:
    keeper = dask_scheduler.plugins.get(NAME)
    if keeper is not None and lease in keeper.leases:
        keeper.end(lease)
        await keeper.update_workers()


def _make_scheduler_plugin(scheduler: Any, plugin: bytes, remover: bytes) -> Any:
    import asyncio

    from distributed import SchedulerPlugin

    class Keeper(SchedulerPlugin):
        """Keeps the worker plugin registered while any client has a lease, and then removes itself too."""

        def __init__(self) -> None:
            self.leases: dict[str, str] = {}  # the id of each one's client
            self._lock = asyncio.Lock()  # or a removal could overtake the next registration

        def end(self, lease: str) -> None:
            client = self.leases.pop(lease)
            if client not in self.leases.values():
                scheduler.unsubscribe_topic(NAME, client)

        def remove_client(self, scheduler: Any, client: str) -> None:
            ended = [lease for lease, holder in self.leases.items() if holder == client]
            for lease in ended:
                self.end(lease)
            if ended and not scheduler._ongoing_background_tasks.closed:
                scheduler._ongoing_background_tasks.call_soon(self.update_workers)

        def log_event(self, topic: str, msg: object) -> None:
            if topic == NAME:
                scheduler._broker.truncate(NAME)  # subscribers have it, and `get_events` must not list it

        async def update_workers(self) -> None:
            async with self._lock:
                if scheduler.plugins.get(NAME) is not self:
                    return
                if self.leases:
                    await scheduler.register_worker_plugin(None, plugin, NAME, idempotent=True)
                    return
                scheduler.worker_plugins.pop(NAME, None)
                request = {"function": remover, "args": pickle.dumps(()), "kwargs": pickle.dumps({})}
                replies = [scheduler.rpc(address).run(**request) for address in scheduler.workers]
                await asyncio.gather(*replies, return_exceptions=True)  # a worker may have gone
                if not self.leases:
                    scheduler.remove_plugin(NAME)

    return Keeper()
