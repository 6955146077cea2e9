"""A matplotlib figure, traced and untraced. It is built and saved inside the timed work."""

from __future__ import annotations

import io
from collections.abc import Callable

import numpy as np

from .budget import overhead


def _figure() -> Callable[[], object]:
    from matplotlib.figure import Figure

    random = np.random.default_rng(0)
    curves, points, pixels = random.random((3, 200)), random.random((3, 100)), random.random((32, 32))

    def work() -> object:
        figure = Figure()
        (lines, bars), (dots, image) = figure.subplots(2, 2)
        for number, curve in enumerate(curves):
            lines.plot(curve, label=f"run {number}")
        lines.legend(loc="upper right")
        lines.set(title="Loss", xlabel="step", ylabel="loss")
        bars.bar(list("abcdef"), curves[0, :6])
        dots.scatter(points[0], points[1], c=points[2])
        figure.colorbar(image.imshow(pixels))
        figure.savefig(io.BytesIO(), format="png")
        return figure

    return work


BUDGETS = [overhead("drawing a matplotlib figure", 1.05, _figure, "matplotlib")]
