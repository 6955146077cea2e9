"""The ways to draw a figure, and what a note on its failure names."""

import io

import tracer


def saving(**options):
    return lambda figure: figure.savefig(io.BytesIO(), **options)


def constrained(figure):
    figure.set_layout_engine("constrained")
    figure.savefig(io.BytesIO())


WAYS = {
    "png": saving(format="png"),
    "svg": saving(format="svg"),
    "pdf": saving(format="pdf"),
    "tight box": saving(bbox_inches="tight"),
    "constrained": constrained,
    "canvas": lambda figure: figure.canvas.draw(),
    "tight_layout": lambda figure: figure.tight_layout(),
}


def named_lines(report, filename, function=None):
    """The innermost line of each origin in this file, or in that function of it."""
    lines = set()
    for origin in report.origins:
        frames = [f for f in origin.frames() if f.filename == filename and function in (None, f.name)]
        lines.add(frames[-1].lineno if frames else None)
    return lines


def explained(error):
    """Those of an error's chain that have a report."""
    found = []
    while error is not None:
        found += [error] * (tracer.explain(error) is not None)
        error = error.__cause__ or error.__context__
    return found
