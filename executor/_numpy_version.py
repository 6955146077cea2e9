"""The tracer works beside NumPy 1.26, so installing allows it. The executor does not, and says so here."""

import numpy as np

if np.lib.NumpyVersion(np.__version__) < "2.1.0":
    raise ImportError(
        f"op-tracer's executor needs NumPy 2.1 or later, and this is {np.__version__}; "
        "upgrade NumPy to use it. The tracer works without it.",
        name="executor",
    )
