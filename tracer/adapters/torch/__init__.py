"""PyTorch: errors in a backward pass, and in `torch.fx` graphs. docs/pytorch.md gives the limits."""

from ... import Adapter, Probe
from . import autograd, fx

ADAPTER = Adapter(
    "torch",
    [
        Probe(
            "torch.autograd.graph:_engine_run_backward",
            on_start=autograd.backward_started,
            on_return=autograd.backward_ended,
            on_raise=autograd.backward_failed,
        ),
        # PyTorch's hook is for one thread.
        Probe(
            "threading:Thread._bootstrap_inner",
            on_start=autograd.hook_thread,
            on_return=autograd.unhook_thread,
        ),
        Probe("torch.fx.graph:Graph.create_node", on_return=fx.node_created),
        Probe("torch.fx.graph:Graph.node_copy", on_return=fx.node_copied),
        Probe("torch.fx.interpreter:Interpreter.run_node", on_raise=fx.interpreted_node_failed),
        Probe("torch.nn.modules.module:Module._call_impl", on_raise=fx.module_failed),
        Probe("torch.fx.graph_module:_WrappedCall.__call__", on_raise=fx.graph_module_failed),
    ],
    packages="torch",
    oldest="2.14",
    own_work=(),
    start=autograd.start,
    stop=autograd.stop,
)
