"""The built-in adapters. This file is plain data: what the tracer knows before it loads any of them."""

# Each module in this package that holds an ADAPTER, and the module whose import wakes it.
WOKEN_BY = {
    "resources": "io",
    "logging": "logging",
    "threading": "threading",
    "queue": "queue",
    "greenlet": "greenlet",
    "gevent": "gevent",
    "futures": "concurrent.futures",
    "multiprocessing": "multiprocessing",
    "asyncio": "asyncio",
    "uvloop": "uvloop",
    "tornado": "tornado",
    "joblib": "joblib",
    "sqlalchemy": "sqlalchemy",
    "dask": "dask",
    "torch": "torch",
    "polars": "polars",
    "sentry": "sentry_sdk",
    "trio": "trio",
    "matplotlib": "matplotlib",
    "apscheduler": "apscheduler",
    "celery": "celery",
    "rq": "rq",
    "dramatiq": "dramatiq",
    # A submodule wakes each of these. Naming the package would hide its frames, and not fold them.
    "anyio": "anyio.abc",
    "aiohttp": "aiohttp.client",
    "django": "django.db",
    "httpx": "httpx._client",
    "starlette": "starlette.background",
    "uvicorn": "uvicorn.config",
    "gunicorn": "gunicorn.workers.base",
    "ipython": "IPython.core.magics.execution",
}

# These have no probes, so they also serve a `capture()` while nothing is traced.
NEED_NO_TRACE = ("greenlet",)

# Packages that build no ops, but stand between a program and its engines. Their frames are hidden.
TOOLS = (
    "numpy",
    "pytest",
    "_pytest",
    "pluggy",
    "xdist",
    "execnet",
    "IPython",
    "ipykernel",
    "ipykernel_launcher",
    "coverage",
)

# Whatever called one of these files is a tool's plumbing, such as its console script or its event loop.
RUNNERS = ("_pytest/main.py", "IPython/core/interactiveshell.py", "coverage/execfile.py")

# A function that calls one of these only passes a request on, as middleware does. They are known by their
# arguments (an ASGI or a WSGI application) or by their qualified name.
APPLICATION_ARGUMENTS = (("scope", "receive", "send"), ("environ", "start_response"))
NEXT_HANDLERS = ("BaseHTTPMiddleware.__call__.<locals>.call_next",)

# An origin that was captured in one of these folders is an op of a model. Its innermost line says what the
# op computes, so that line is not folded even if the model is an installed library.
MODEL_FOLDERS = ("/tracer/adapters/torch", "/torch/nn/modules")

# Event loops agree on these names, so a cancellation gets no note even where no adapter is loaded.
CONTROL_FLOW = ("CancelledError", "Cancelled")

# Functions that print tracebacks, but read `__notes__` themselves, and where each has the exception.
PRINTERS = {
    "rich.traceback:Traceback.extract": "exc_value",
    "loguru._better_exceptions:ExceptionFormatter.format_exception": "value",
    "structlog.tracebacks:extract": "exc_value",
    "IPython.core.ultratb:FormattedTB.structured_traceback": "evalue",
    "django.views.debug:ExceptionReporter.get_traceback_data": "self.exc_value",
    "_pytest._code.code:ExceptionInfo.getrepr": "self.value",
}

# A traceback that one of these prints is a log entry.
LOGGERS = ("logging", "loguru", "structlog")
