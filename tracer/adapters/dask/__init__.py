"""Dask and xarray. docs/dask.md says what is certain and what is not.

While a program builds, `layers` and `expressions` note where. When a task fails, `shipped` reads its
keys from the traceback, `local` or `cluster` brings them to the client, and `blame` names the op.
`history` finds the steps that dropped or made the columns of a DataFrame that it failed on, and
`refusals` shows them for a step that fails as it is built.
`planning` and `pickling` explain what fails before any task runs. `warned` names the op of a warning in
the same way, and `checking` turns NumPy's into failures. `leases` keeps the probes on a cluster's workers
for as long as a traced client needs them.

The rarer limits, which the manual leaves out:

- An asynchronous client does not wait for the plugin, so its first failures may get candidates. So do a task
  without a key, and a step of a bag that leaves no frame.
- Of flattened graphs, such as `DataFrame.values` makes, only the newest 3,000 or so ops keep their origins.
  `to_orc(compute=False)` has none, nor has `from_npy_stack` once its graph is flattened.
- On a cluster, each task that is checked for NaNs gains an annotation. Ignoring warnings in the whole
  program does not turn that check off.
"""

from ... import Adapter, Probe, Resumes
from . import (
    checking,
    cluster,
    expressions,
    graphs,
    inbox,
    layers,
    leases,
    lineages,
    local,
    pickling,
    planning,
    refusals,
    tasks,
    warned,
)
from .private import RELIED_ON

_FRAMES = "dask.dataframe.dask_expr._collection"
_CLIENT = "distributed.client:Client"
_IN_A_TASK = "in a task of the operation built here"

_BUILDING = [
    Probe("dask.highlevelgraph:Layer.__init__", builds=True),
    Probe("dask.delayed:DelayedAttr.__init__", builds=True),
    Probe("dask.delayed:DelayedAttr.dask", on_return=layers.attribute_became_layer, reads="self"),
    Probe("dask.bag.core:Bag.__init__", on_return=layers.bag_built, reads="self"),
    Probe("dask._expr:SingletonExpr.__new__", on_return=expressions.expression_built),
    Probe(f"{_FRAMES}:FrameBase.__init__", on_return=lineages.frame_built, reads="self"),
    Probe(f"{_FRAMES}:DataFrame.__setitem__", on_return=lineages.frame_built, reads="self"),
]
_MOVING_TASKS = [
    Probe("dask.delayed:_finalize_args_collections", on_return=graphs.arguments_repacked),
    *(
        Probe(f"{collection}.to_delayed", on_return=layers.turned_into_delayed, reads="self")
        for collection in ("dask.array.core:Array", "dask.bag.core:Bag", "dask.bag.core:Item")
    ),
    Probe("dask.base:optimize", on_return=layers.collections_optimised, reads="collections, postpersists"),
    Probe("dask.highlevelgraph:HighLevelGraph.cull", on_start=layers.graph_to_cull, reads="self"),
    Probe("dask.highlevelgraph:HighLevelGraph.to_dict", on_return=layers.graph_became_dict, reads="self"),
    Probe("dask.highlevelgraph:_get_some_layer_name", on_return=layers.tasks_wrapped),
    Probe("dask.highlevelgraph:Layer.clone", on_return=layers.layer_cloned, reads="self"),
    Probe("dask.blockwise:Blockwise.clone", on_return=layers.layer_cloned, reads="self"),
    *(
        Probe(f"{module}:optimize", on_start=layers.graph_to_optimise, reads="dsk")
        for module in ("dask.array.optimization", "dask.bag.core", "dask.delayed")
    ),
    Probe("dask.dataframe.io.io:from_dask_array", on_return=layers.array_became_frame, reads="graph"),
    Probe("dask._expr:Expr.__dask_graph__", on_return=graphs.materialised, reads="self"),
]
_PLANNING = [
    Probe(target, on_raise=planning.planning_failed)
    for target in (
        "dask._expr:optimize_until",
        "dask._expr:Expr.simplify",
        "dask._expr:Expr.lower_completely",
        "dask._expr:Expr.__dask_graph__",
    )
]
_REFUSING = [
    Probe("dask._collections:new_collection", on_raise=refusals.step_refused, reads="expr", optional=True),
    *(
        Probe(target, on_raise=refusals.step_refused, optional=True)
        for target in (
            f"{_FRAMES}:FrameBase.__getattr__",
            f"{_FRAMES}:DataFrame.drop_duplicates",
            "dask.dataframe.dask_expr._expr:emulate",
            "dask.dataframe.dask_expr._groupby:GroupBy.__init__",
            "dask.dataframe.dask_expr._indexing:LocIndexer.__getitem__",
            "dask.dataframe.dask_expr._util:_raise_if_object_series",
        )
    ),
]
_RUNNING = [
    Probe(
        "dask.local:get_async",
        handoff=Resumes("submit", _IN_A_TASK),
        on_start=local.run_started,
        on_return=tasks.run_ended,
        on_raise=local.run_failed,
        reads="submit, dsk, dumps, failed, key, rerun_exceptions_locally",
    ),
    Probe(
        "dask.local:batch_execute_tasks",
        on_start=tasks.batch_started,
        on_return=tasks.batch_ended,
        on_raise=checking.batch_ended,
    ),
    Probe("dask._task_spec:Task.__call__", on_start=tasks.task_started, reads="self"),
    Probe("dask.bag.core:map_chunk", on_return=tasks.mapping_started, reads="f"),
    Probe("dask.bag.core:_MapChunk.__next__", handoff=Resumes("self", _IN_A_TASK)),
    Probe(f"{_CLIENT}._start", on_return=leases.client_started, reads="self"),
    Probe(f"{_CLIENT}.close", on_start=leases.client_closing, reads="self"),
    Probe(f"{_CLIENT}._reconnect", on_start=leases.connection_lost, reads="self"),
    Probe(
        f"{_CLIENT}._graph_to_futures",
        on_start=leases.take,
        on_return=cluster.graph_submitted,
        on_raise=pickling.blame_unpicklable,
        reads="self, expr",
    ),
    Probe(f"{_CLIENT}._send_to_scheduler", on_start=checking.message_sent, reads="msg"),
    Probe(f"{_CLIENT}._release_key", on_return=cluster.key_released, reads="self, key"),
    Probe(
        f"{_CLIENT}._handle_task_erred", on_return=cluster.task_failed, reads="self, key, state, exception"
    ),
]
_WARNING = [
    Probe("warnings:_formatwarnmsg", on_start=warned.shown_here, reads="msg", optional=True),
    Probe(
        "logging:_showwarning",
        on_start=warned.shown_here,
        reads="message, category, filename, lineno",
        optional=True,
    ),
    Probe(f"{inbox.__name__}:from_pool", on_start=local.pool_reported, reads="run, warned, failures"),
    Probe(f"{inbox.__name__}:from_cluster", on_start=warned.cluster_warned, reads="client, event"),
]


def _stop() -> None:
    tasks.forget_runs()
    checking.stop()
    warned.forget()
    leases.end_all()


ADAPTER = Adapter(
    "dask",
    [*_BUILDING, *_MOVING_TASKS, *_REFUSING, *_PLANNING, *_RUNNING, *_WARNING],
    packages=["dask", "distributed", "xarray", "toolz"],
    oldest="2025.5",
    own_work=["dask", "distributed"],
    relies_on=RELIED_ON,
    stop=_stop,
    find_origin=graphs.origin_of_collection,
)
