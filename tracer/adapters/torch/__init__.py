"""PyTorch: errors in a backward pass, and in `torch.fx` graphs. docs/pytorch.md gives the limits.

Importing these modules touches nothing inside PyTorch, whose version is checked only afterwards.
"""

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
            reads="t_outputs",
        ),
        # PyTorch's hook is for one thread.
        Probe(
            "threading:Thread._bootstrap_inner",
            on_start=autograd.hook_thread,
            on_return=autograd.unhook_thread,
        ),
        Probe("torch.fx.graph:Graph.create_node", on_return=fx.node_created),
        Probe("torch.fx.graph:Graph.node_copy", on_return=fx.node_copied, reads="node"),
        Probe("torch.fx.interpreter:Interpreter.run_node", on_raise=fx.interpreted_node_failed, reads="n"),
        Probe("torch.nn.modules.module:Module._call_impl", on_raise=fx.module_failed, reads="self"),
        Probe("torch.fx.graph_module:_WrappedCall.__call__", on_raise=fx.graph_module_failed),
    ],
    packages="torch",
    oldest="2.14",
    own_work=(),
    relies_on=[
        "torch:_C._current_autograd_node",
        "torch:_C._functions.AccumulateGrad.variable",
        "torch:Tensor._backward_hooks",
        "torch:Tensor._post_accumulate_grad_hooks",
        "torch.autograd:Variable._execution_engine.queue_callback",
        "torch.autograd.graph:Node._register_hook_dict",
        "torch.utils.hooks:RemovableHandle.hooks_dict_ref",
        "torch.fx.graph_module:GraphModule._code",
        "torch.fx.graph_module:_deserialize_graph_module()",
        "torch.fx.interpreter:Interpreter.run_node(n)",
        "torch.fx:Tracer.trace(self)",
        *(f"{module}:__name__" for module in (*fx.REBUILDERS, fx.WRAPS_TRACING)),
    ],
    start=autograd.start,
    stop=autograd.stop,
)
