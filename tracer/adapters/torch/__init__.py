"""PyTorch: errors in a backward pass, the first NaN, and `torch.fx` graphs. docs/pytorch.md gives the limits.

Only what fits the version is loaded, so that a program which merely imports an old PyTorch hears nothing.
"""

import re

import torch

from ... import Adapter, Probe
from . import fx
from .dynamo import hide_the_tracer_from_dynamo
from .too_old import say_why_there_is_no_line, warn_of_an_idle_check

_VERSION = [int(number) for number in re.findall(r"\d+", str(getattr(torch, "__version__", "")))[:2]]

_FX_PROBES = [
    Probe("torch.fx.graph:Graph.create_node", on_return=fx.node_created),
    Probe("torch.fx.graph:Graph.node_copy", on_return=fx.node_copied, reads="node"),
    Probe("torch.fx.interpreter:Interpreter.run_node", on_raise=fx.interpreted_node_failed, reads="n"),
    Probe("torch.nn.modules.module:Module._call_impl", on_raise=fx.module_failed, reads="self"),
    Probe("torch.fx.graph_module:_WrappedCall.__call__", on_raise=fx.graph_module_failed),
]
_FX_NAMES = [
    "torch.fx.graph_module:GraphModule._code",
    "torch.fx.graph_module:_deserialize_graph_module()",
    "torch.fx.interpreter:Interpreter.run_node(n)",
    "torch.fx:Tracer.trace(self)",
    *(f"{module}:__name__" for module in (*fx.REBUILDERS, fx.WRAPS_TRACING)),
]
_GRAPH_NAMES = [
    "torch:_C._current_autograd_node",
    "torch:_C._functions.ExpBackward0._raw_saved_result",
    "torch:_C._functions.ExpBackward0._sequence_nr",
    "torch:Tensor._base",
    "torch.nn.modules.module:Module._modules",
]


def _without_backward() -> Adapter:
    probes = [
        Probe(
            f"torch.autograd:{name}",
            on_start=warn_of_an_idle_check,
            on_raise=say_why_there_is_no_line,
            optional=True,
        )
        for name in ("backward", "grad")
    ]
    if _VERSION < [2, 5]:
        return Adapter("torch", probes, packages="torch", own_work=())
    return Adapter(
        "torch",
        probes + _FX_PROBES,
        packages="torch",
        oldest="2.5",
        own_work=(),
        relies_on=_FX_NAMES,
        start=hide_the_tracer_from_dynamo,
    )


def _forward_probes() -> list[Probe]:
    from . import layers, loaders, tensors

    iterator = "torch.utils.data.dataloader:_BaseDataLoaderIter"
    return [
        Probe("torch.nn:Module.__init__", on_start=layers.module_made, reads="self"),
        Probe("torch.nn:Module.__setstate__", on_start=layers.module_restored, reads="self"),
        Probe("torch.nn:Module._call_impl", on_raise=layers.call_failed, reads="self, args"),
        Probe("torch.nn:Module.load_state_dict", on_raise=layers.loading_failed, reads="self"),
        Probe("torch.utils.data:DataLoader.__init__", on_start=loaders.loader_made, reads="self"),
        Probe(f"{iterator}.__init__", on_start=loaders.loop_began, reads="self, loader"),
        Probe(f"{iterator}.__next__", on_raise=loaders.batch_failed, reads="self"),
        Probe("torch:Tensor.__deepcopy__", on_raise=tensors.copy_refused, reads="self"),
        *_FX_PROBES,
    ]


def _by_module_calls() -> Adapter:
    from . import module_calls, old_backward

    hooks = "torch.autograd.graph:saved_tensors_hooks"
    probes = [
        Probe(
            "torch.nn:Module._call_impl",
            on_start=module_calls.call_started,
            on_return=module_calls.call_returned,
            on_raise=module_calls.call_failed,
            reads="self, forward_call, inner",
        ),
        Probe(
            "torch.autograd.graph:_engine_run_backward",
            on_start=warn_of_an_idle_check,
            on_return=old_backward.backward_ended,
            on_raise=old_backward.backward_failed,
            reads="t_outputs, args, kwargs",
        ),
        Probe(f"{hooks}.__enter__", on_start=old_backward.hooks_entered, reads="self"),
        Probe(f"{hooks}.__exit__", on_return=old_backward.hooks_left, reads="self"),
    ]
    return Adapter(
        "torch",
        probes + _forward_probes(),
        packages="torch",
        oldest="2.6",
        own_work=(),
        relies_on=_GRAPH_NAMES + _FX_NAMES,
        start=hide_the_tracer_from_dynamo,
        stop=old_backward.stop,
    )


def _whole() -> Adapter:
    from . import autograd, checkpoints, hook_stack, nan_check, optimisers, tensors

    probes = [
        Probe(
            "torch.autograd.graph:_engine_run_backward",
            on_start=autograd.backward_started,
            on_return=autograd.backward_ended,
            on_raise=autograd.backward_failed,
            reads="t_outputs, args, kwargs",
        ),
        Probe("torch:Tensor.register_hook", on_start=autograd.tensor_hooked, reads="self"),
        Probe(
            "torch.autograd.graph:node_creation_hook.__enter__",
            on_start=autograd.nodes_may_follow,  # so that the tracer's hook goes below the program's
            on_return=hook_stack.program_pushed,
            reads="self",
        ),
        Probe("torch.autograd.graph:node_creation_hook.__exit__", on_return=hook_stack.program_popped),
        # A pass turns gradients off, and so makes no node until they are turned on again.
        Probe("torch:enable_grad.__enter__", on_start=autograd.nodes_may_follow),
        Probe("torch:set_grad_enabled.__enter__", on_start=autograd.nodes_may_follow),
        # PyTorch's hooks are for one thread.
        Probe(
            "threading:Thread._bootstrap_inner",
            on_start=autograd.hook_thread,
            on_return=autograd.unhook_thread,
        ),
        Probe(
            "torch.optim.optimizer:Optimizer.profile_hook_step.<locals>.wrapper",
            on_start=optimisers.step_started,
            on_return=optimisers.step_ended,
            reads="args, self",
        ),
        Probe(
            f"{checkpoints.MODULE}:_CheckpointFrame.__init__",
            on_return=checkpoints.checkpoint_made,
            reads="self",
        ),
        Probe(
            "torch._functorch.aot_autograd:aot_module_simplified.<locals>.forward",
            on_start=nan_check.region_starts,
            on_return=nan_check.region_ran,
            reads="params_buffers_flat, runtime_args",
            optional=True,
        ),
        Probe(
            "torch.distributions.distribution:Distribution.__init__",
            on_raise=nan_check.distribution_refused,
            reads="value",
        ),
        Probe(
            "torch.utils.data.dataloader:_MultiProcessingDataLoaderIter._next_data",
            on_return=nan_check.batch_arrived,
        ),
        Probe("torch.amp.grad_scaler:GradScaler.scale", on_return=nan_check.loss_scaled, reads="self"),
    ]
    names = [
        *(f"torch:_C.{name}_in_tls" for name in ("_is_key", "_get_obj")),
        *(f"torch:_C._autograd._{name}_node_creation_hook" for name in ("push", "pop")),
        "torch.autograd.graph:node_creation_hook.hook",
        "torch:_C._functions.AccumulateGrad.variable",
        "torch:_C._autograd.SavedTensor.data",
        "torch:_C._autograd.SavedTensor.unpack_hook",
        *(f"torch:_C._dynamo.eval_frame.{name}" for name in ("set_code_exec_strategy", "_FrameAction.SKIP")),
        *(
            f"torch:_C.{name}"
            for name in ("_DisableTorchDispatch", "_DisableFuncTorch", "DisableTorchFunction")
        ),
        *(f"torch:_C._{name}_torch_dispatch_stack" for name in ("len", "pop", "push_on")),
        *(f"torch:_C.{name}" for name in ("_get_dispatch_stack_at", "_has_storage", "_is_alias_of")),
        *(f"torch:_C._functorch.{name}" for name in ("is_functorch_wrapped_tensor", "get_unwrapped")),
        *(f"torch:Tensor.{name}" for name in ("_backward_hooks", "_post_accumulate_grad_hooks")),
        *(f"torch:Tensor.{name}" for name in ("_is_zerotensor", "_values", "_version")),
        "torch:UntypedStorage._cdata",
        "torch._ops:OpOverload._op",
        "torch._ops:OpOverload._schema",
        "torch.autograd:Variable._execution_engine.queue_callback",
        "torch.autograd.function:BackwardCFunction.apply()",
        "torch.autograd.graph:Node._register_hook_dict",
        "torch.utils._python_dispatch:TorchDispatchMode._should_skip_dynamo",
        "torch.utils.hooks:RemovableHandle.hooks_dict_ref",
        "torch.utils.hooks:RemovableHandle.next_id",
        f"{checkpoints.MODULE}:CheckpointFunction.backward()",
        f"{checkpoints.MODULE}:_checkpoint_hook.__init__.<locals>.unpack_hook(frame)",
        "torch._dynamo.compiled_autograd:compiled_autograd_enabled",
        "torch._dynamo.eval_frame:_TorchDynamoContext.__call__.<locals>.compile_wrapper()",
    ]
    return Adapter(
        "torch",
        probes + _forward_probes(),
        packages="torch",
        oldest="2.14",
        own_work=(),
        relies_on=names + _GRAPH_NAMES + _FX_NAMES,
        find_origin=tensors.find_origin,
        start=autograd.start,
        stop=autograd.stop,
        switch_check=autograd.switch_check,
    )


if _VERSION < [2, 6]:
    ADAPTER = _without_backward()
elif _VERSION < [2, 14]:
    ADAPTER = _by_module_calls()
else:
    ADAPTER = _whole()
