"""Dask and xarray. docs/dask.md says what is certain and what is not.

While a program builds, `layers` and `expressions` note where. When a task fails, `worker` reads its
keys from the traceback, `local` or `cluster` brings them to the client, and `blame` names the op.
"""

from ... import Adapter, Probe
from . import cluster, expressions, graphs, layers, local

ADAPTER = Adapter(
    "dask",
    [
        Probe("dask.highlevelgraph:Layer.__init__", builds=True),
        Probe("dask.delayed:DelayedAttr.__init__", builds=True),
        Probe("dask.delayed:DelayedAttr.dask", on_return=layers.attribute_became_layer),
        Probe("dask.bag.core:Bag.__init__", on_return=layers.bag_built),
        Probe("dask.delayed:_finalize_args_collections", on_return=graphs.arguments_repacked),
        *(
            Probe(f"{collection}.to_delayed", on_return=layers.turned_into_delayed)
            for collection in ("dask.array.core:Array", "dask.bag.core:Bag", "dask.bag.core:Item")
        ),
        Probe("dask.base:optimize", on_return=layers.collections_optimised),
        *(
            Probe(f"{module}:optimize", on_start=layers.graph_to_optimise, on_return=layers.graph_optimised)
            for module in ("dask.array.optimization", "dask.bag.core", "dask.delayed")
        ),
        Probe("dask.dataframe.io.io:from_dask_array", on_return=layers.array_became_frame),
        Probe("dask._expr:SingletonExpr.__new__", on_return=expressions.expression_built),
        Probe("dask._expr:Expr.__dask_graph__", on_return=graphs.materialised),
        *(
            Probe(f"dask.dataframe.dask_expr._collection:{method}", on_return=expressions.frame_built)
            for method in ("FrameBase.__init__", "DataFrame.__setitem__")
        ),
        Probe("dask.local:get_async", on_start=local.probe_own_pool, on_raise=local.task_failed),
        Probe("distributed.client:Client._start", on_return=cluster.client_started),
        Probe(
            "distributed.client:Client._graph_to_futures",
            on_start=cluster.probe_workers,
            on_return=cluster.graph_submitted,
        ),
        Probe("distributed.client:Client._release_key", on_return=cluster.key_released),
        Probe("distributed.client:Client._handle_task_erred", on_return=cluster.task_failed),
    ],
    packages=["dask", "distributed", "xarray", "toolz"],
    oldest="2025.5",
    own_work=["dask", "distributed"],
)
