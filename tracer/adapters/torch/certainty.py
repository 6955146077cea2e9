"""Whether the last node that marked itself is the one that failed: one without a mark may have run since."""

from __future__ import annotations

from types import CodeType, FrameType
from typing import Any

from torch.utils.hooks import RemovableHandle

from . import views, writes
from .graphs import CHANGED_IN_PLACE, LEAF, SECOND_TIME, Request, may_be_late, message_of, reachable_from
from .modes import no_torch_function
from .nan_check import came_from_a_kernel
from .places import ORIGIN, PLACE

# A view saves no tensor and has a derivative, so these errors come from the marked node itself.
_NOT_FROM_A_VIEW = (CHANGED_IN_PLACE, SECOND_TIME, "the derivative for")
# DDP raises these from its own hook on a leaf, where no forward op is at fault.
_REDUCER_ERRORS = ("Expected to mark a variable ready", "Your training graph has changed")


class FailedPass:
    """An error that left a backward pass. `last_nodes` has the last marked node of each of its threads."""

    def __init__(self, error: BaseException, last_nodes: list[Any], request: Request) -> None:
        self.message = message_of(error)
        self.may_be_late = may_be_late(error)
        self._called = _called_by_the_engine(error)
        self.node, *self._on_other_threads = self._unfinished(last_nodes)
        node = self.node
        self._names_the_node = any(text in self.message for text in (*_NOT_FROM_A_VIEW, node.name()))
        self._graph = request.graph()
        runs_every_node_in_order = not request.inputs and len(last_nodes) == 1
        self._views = views.run_since(node, self._graph, runs_every_node_in_order)
        self._leaves = [leaf for each in (node, *self._views) for leaf in _leaves_of(each)]
        self._leaf_hooks = [_code_of(hook) for leaf in self._leaves for hook in _hooks_of_leaf(leaf)]

    def _unfinished(self, nodes: list[Any]) -> list[Any]:
        """A node starts only once all that lead to it have finished."""
        if len(nodes) == 1:
            return nodes
        nodes = [node for node in nodes if len(set(nodes).intersection(reachable_from([node]))) == 1]
        return [node for node in nodes if self._is_shown_to_fail(node)] or nodes

    def _is_shown_to_fail(self, node: Any) -> bool:
        if self._called is not None:
            return self._called.f_locals.get("self") is node  # in the `apply` of a Function
        return CHANGED_IN_PLACE in self.message and writes.has_a_changed_tensor(node)

    def has_no_line_to_blame(self) -> bool:
        called = self._called
        if PLACE not in self.node.metadata:
            return True
        if called is None:
            return self.message.startswith(_REDUCER_ERRORS)
        if called.f_globals.get("__package__") == __package__:
            return True  # the NaN check, or a signal handler in one of the adapter's hooks
        return _was_given_a_bucket(called) or called.f_code in self._leaf_hooks  # a leaf has no forward op

    def candidates(self) -> list[Any]:
        return self._candidates_on_its_thread() + self._on_other_threads

    def _candidates_on_its_thread(self) -> list[Any]:
        if self._called is not None:
            could_be = {None, self._called.f_code}
            hooked = [view for view in self._views if could_be & set(map(_code_of, _hooks_of_node(view)))]
            return [self.node, *hooked]
        return [self.node] if self._names_the_node else [self.node, *self._views]

    def uncertainties(self) -> list[str]:
        uncertainties = []
        if self.may_be_late:
            uncertainties.append("a device may report an error after the op that caused it")
        if self._called is not None and None in self._leaf_hooks:
            uncertainties.append("a hook of one of its leaves may have raised")
        if self._called is None and not self._names_the_node:
            if self._leaf_hooks:
                uncertainties.append("a hook of one of its leaves may have returned something unfit")
            if any(map(_has_a_gradient, self._leaves)):
                uncertainties.append("adding its result to the .grad of a leaf may have failed")
        if any(ORIGIN not in other.metadata and type(other) is not LEAF for other in self._graph):
            uncertainties.append("a part of this graph was built without tracing")
        return uncertainties


def _was_given_a_bucket(frame: FrameType) -> bool:
    """Then it is a communication hook, which DDP calls from C++ once a leaf has its gradient."""
    values = list(frame.f_locals.values())
    values += [item for value in values if type(value) is tuple for item in value]
    return any(type(value).__name__ == "GradBucket" for value in values)


def _called_by_the_engine(error: BaseException) -> FrameType | None:
    """The frame of the hook or the Function that raised, or None for an error from C++."""
    entry = error.__traceback__
    if entry is None or entry.tb_next is None or came_from_a_kernel(entry.tb_next):
        return None
    return entry.tb_next.tb_frame


def _leaves_of(node: Any) -> list[Any]:
    return [following for following, _ in node.next_functions if type(following) is LEAF]


def _has_a_gradient(leaf: Any) -> bool:
    with no_torch_function():
        return leaf.variable.grad is not None


def _code_of(hook: object) -> CodeType | None:
    """None stands for a hook that is no plain function."""
    return getattr(hook, "__code__", None)


def _hooks_of_leaf(leaf: Any) -> list[object]:
    with no_torch_function():
        tables = leaf.variable._backward_hooks, leaf.variable._post_accumulate_grad_hooks
    return [hook for table in tables if table for hook in table.values()] + _hooks_of_node(leaf)


def _hooks_of_node(node: Any) -> list[object]:
    """PyTorch shows a node's hooks only through a handle, so one is registered and removed again."""
    hooks = []
    for register in (node.register_prehook, node.register_hook):
        with register(lambda *_: None) as handle:
            table = handle.hooks_dict_ref()
        # Give the id back: the program's later hooks are numbered from it, also in a module's pickle.
        if RemovableHandle.next_id == handle.id + 1:
            RemovableHandle.next_id = handle.id
        hooks += table.values()
    return hooks
