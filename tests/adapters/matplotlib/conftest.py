import warnings

import pytest


@pytest.fixture(autouse=True)
def closed_figures():
    matplotlib = pytest.importorskip("matplotlib", reason="matplotlib is not installed")
    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    # An old matplotlib uses names that a new NumPy or pyparsing deprecates.
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="matplotlib|pyparsing")
    with matplotlib.rc_context({"figure.figsize": (3, 2), "figure.dpi": 50}):
        yield
    plt.close("all")
