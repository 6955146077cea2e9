"""Adapter and Probe: the description of an engine. docs/adapter-api.md lists the arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from .._capture.hook import Handler, OnFailure
from .._capture.origin import Origin

type Handoff = Spawns | Resumes | Puts | Takes
# Its label, origin and frames, outermost first. Then, optionally, the op itself and the ops that it awaits.
# What is only held, as a connection is, has None for its frames.
type Unfinished = (
    tuple[str, Origin | None, list[FrameType] | None]
    | tuple[str, Origin | None, list[FrameType], object, list[Any]]
)
type Test = Callable[[Any], object]
type Names = str | Iterable[str]


class Spawns:
    """The probed function makes a task of the coroutine in `argument`.

    The coroutine is then an op, and what it builds continues its origin after `remark`. With no
    remark it runs at once, and no other probe makes it an op. `on_failure(coroutine, exception)` is
    called as an exception leaves it. If `pooled`, it may be a worker that serves many callers; then it
    continues its origin only if the program asked for it.
    """

    def __init__(
        self, argument: str, remark: str | None, on_failure: OnFailure | None = None, *, pooled: bool = False
    ) -> None:
        self.argument = argument
        self.remark = remark
        self.on_failure = on_failure
        self.pooled = pooled


class Resumes:
    """The probed function runs the op `job`, which is "variable" or "variable.attribute".

    What it builds continues that op's origin after `remark`, if there is one. If `pooled`, it may be a
    worker that serves many callers; then it continues that origin only if the program asked for the op.
    """

    def __init__(self, job: str, remark: str | None, *, pooled: bool = False) -> None:
        self.job = job
        self.remark = remark
        self.pooled = pooled


class Puts:
    """The probed method puts its argument into a queue, whose attribute `items` holds what is queued.

    The queue must keep this method and the one that takes from running at once. If `items` is a deque,
    each call must change it once.
    """

    def __init__(self, items: str) -> None:
        self.items = items


class Takes:
    """The probed method takes its result out of such a queue. The worker continues the line that put it."""

    def __init__(self, items: str, *, newest_first: bool = False) -> None:
        self.items = items
        self.newest_first = newest_first


class Probe:
    """Watches the function or class `target`, written "module:Qualified.name".

    `outer.<locals>.inner` names every nested function of that name. The probe is set once its module has
    been imported. Several adapters can probe one function, and no probe fires inside a handler.

    `builds` and `runs` are the two marks; a call builds no op if its argument `unless` is not None.
    Each handler is called with the function's frame and a value: None as it starts, its result as it
    returns, or the exception that leaves it. `reads` names the variables of that frame which they use.
    Before Python 3.15, `runs` and `on_raise` add a little to the cost of every exception in the process.

    With `when`, handlers are called only if that argument, or the first item of a tuple, passes the test.
    Given two tests, either may pass. A compiled test, such as `attrgetter("key")`, costs far less than a
    handler. A compiled method, such as `Future.cancelled`, is false for other types.

    An `optional` probe that does not fit is left out; any other turns its adapter off.
    """

    def __init__(
        self,
        target: str,
        *,
        builds: bool = False,
        unless: str | None = None,
        runs: str | None = None,
        handoff: Handoff | None = None,
        on_start: Handler | None = None,
        on_return: Handler | None = None,
        on_raise: Handler | None = None,
        reads: Names = (),
        when: tuple[str, Test] | tuple[str, Test, Test] | None = None,
        optional: bool = False,
    ) -> None:
        if when is not None and not (when[1:] and all(map(callable, when[1:]))):
            raise TypeError("when takes an argument's name and a test, such as Future.cancelled")
        self.target = target
        self._module, self._path = split_target(target)
        self._builds = builds
        self._unless = unless
        self._runs = runs
        self._handoff = handoff
        self._on_start = on_start
        self._on_return = on_return
        self._on_raise = on_raise
        self._reads = names_in("reads", reads)
        self._when = when
        self._optional = optional
        # These two are for the probes that a Place makes.
        self._opens: tuple[str, str] | None = None  # the argument that is a resource, and the heading
        self._on_disarm: Callable[[], None] | None = None

    def __repr__(self) -> str:
        return f"<Probe on {self.target}>"


class Reliance:
    """A private name: "module:Class.member", or "module:function(variable, ...)" for a frame that is read."""

    def __init__(self, text: str) -> None:
        self.target, bracket, inside = text.removesuffix(")").partition("(")
        self.module, self.path = split_target(self.target)
        self.variables = names_in("relies_on", inside) if bracket else None


class Adapter:
    """All that the tracer knows of one engine.

    The frames of its `packages`, and of those in `hide`, are left out of reports. `oldest` is compared
    with `__version__` or `version`, in the first package or its `_version` module. `probes` may be a
    function, which is called only if that version fits.

    `control_flow` names exceptions that are no failures, as "Name" or "package:Name". `own_work` names the
    packages or "module:function"s whose threads and tasks are the engine's, and not the program's; the
    default is all its packages. `relies_on` lists the private names that handlers use, as
    "module:Class.member", or as "module:function(variable, ...)" for a frame that they read.

    `find_origin(op)` answers `origin_of` for objects that cannot hold an origin. `continues()` gives the
    Origin or suspended frame that the whole current stack continues, or None. `pending()` yields
    `(label, origin, frames)` for each piece of unfinished work, with None for the frames of a resource that
    is only held. To show who awaits whom, add the op and a list of the ops that it awaits.

    `start` and `stop` add and remove an engine's own hooks, and the module of `start` is hidden.
    `switch_check(is_on)` is called whenever `check_nan_inf` changes after `start`. It is for a hook that
    only the check needs, which `stop` must remove too. Read `tracer.options().check_nan_inf` only when you
    are about to check: if no engine has read it, `run` warns that nothing was checked.
    """

    def __init__(
        self,
        name: str,
        probes: Iterable[Probe] | Callable[[], Iterable[Probe]],
        *,
        hide: Names = (),
        start: Callable[[], None] | None = None,
        stop: Callable[[], None] | None = None,
        packages: Names = (),
        oldest: str | None = None,
        control_flow: Names = (),
        own_work: Names | None = None,
        relies_on: Names = (),
        find_origin: Callable[[object], Origin | None] | None = None,
        continues: Callable[[], Origin | FrameType | None] | None = None,
        pending: Callable[[], Iterable[Unfinished]] | None = None,
        switch_check: Callable[[bool], None] | None = None,
    ) -> None:
        self.name = name
        self.hide = names_in("hide", hide)
        self._probes = probes if callable(probes) else tuple(probes)
        self._start = start
        self._stop = stop
        self._packages = names_in("packages", packages) + self.hide
        self._oldest = oldest
        self._control_flow = names_in("control_flow", control_flow)
        self._own_work = self._packages if own_work is None else names_in("own_work", own_work)
        self._relies_on = tuple(map(Reliance, [relies_on] if isinstance(relies_on, str) else relies_on))
        self._find_origin = find_origin
        self._continues = continues
        self._pending = pending
        self._switch_check = switch_check
        if oldest is not None and not self._packages:
            raise ValueError(f"the adapter {name} gives an oldest version, but no packages")

    @property
    def probes(self) -> tuple[Probe, ...]:
        if callable(self._probes):
            self._probes = tuple(self._probes())
        return self._probes

    @probes.setter
    def probes(self, probes: Iterable[Probe]) -> None:
        self._probes = tuple(probes)

    def __repr__(self) -> str:
        return f"<Adapter {self.name}>"


def split_target(target: str) -> tuple[str, str]:
    module, _, path = target.partition(":")
    names = [*module.split("."), *path.replace(".<locals>", "").split(".")]
    if not all(map(str.isidentifier, names)):
        raise ValueError(f"{target!r} is not of the form MODULE:NAME, such as jobs.queue:Job")
    if module == "__main__":
        raise ValueError(f"{target}: in the program itself, use @tracer.builds and @tracer.runs")
    return module, path


def names_in(argument: str, given: Names) -> tuple[str, ...]:
    """From a list of names, or from one string with commas."""
    names: list[str] = []
    for item in listed(given):
        if not isinstance(item, str):
            raise TypeError(f"{argument} takes names as text, not a {type(item).__name__}")
        names += filter(None, map(str.strip, item.split(",")))
    return tuple(names)


def listed(given: Any) -> list[object]:
    """An argument that takes a list also takes one item."""
    if isinstance(given, str) or not hasattr(given, "__iter__"):
        return [given]
    return list(given)
