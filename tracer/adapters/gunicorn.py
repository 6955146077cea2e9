"""A request is gunicorn's own work. Its workers are forked, so they stay traced."""

from .. import Adapter, Probe, Resumes

ADAPTER = Adapter(
    "gunicorn",
    [
        # `self` has no origin, so a capture ends here, and not at the pool job that carries the request.
        Probe("gunicorn.workers.gthread:ThreadWorker.handle", handoff=Resumes("self", None, pooled=True)),
    ],
    own_work="gunicorn",
)
