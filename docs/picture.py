"""Draws the README's picture from what the example really prints. It needs Python 3.13 or later."""

import os
import re
import subprocess
import sys
from html import escape
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMAND = "-m tracer run examples/checkout.py"
# By the terminal's code for a colour.
COLOURS = {"31": "#f47067", "1;31": "#ff938a", "35": "#dcbdfb", "1;35": "#e8cfff"}
PLAIN, BACKGROUND = "#cdd9e5", "#22272e"
LETTER_WIDTH, LINE_HEIGHT, MARGIN = 8.5, 19, 16


def printed_lines() -> list[str]:
    """The command, and its output from the last frame of Python's own traceback on."""
    environment = os.environ | {"PYTHON_COLORS": "1", "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, *COMMAND.split()], cwd=ROOT, env=environment, capture_output=True)
    lines = done.stderr.decode().replace(f"{ROOT}{os.sep}", "").splitlines()
    message = next(index for index, line in enumerate(lines) if "KeyError" in line)
    return [f"$ python {COMMAND}", "...", *lines[message - 3 :]]


def spans(line: str) -> str:
    parts = re.split(r"\x1b\[([\d;]*)m", line)
    drawn = []
    for code, text in zip(["0", *parts[1::2]], parts[::2], strict=True):
        weight = ' font-weight="bold"' if code.startswith("1;") else ""
        if text:
            drawn.append(f'<tspan fill="{COLOURS.get(code, PLAIN)}"{weight}>{escape(text)}</tspan>')
    return "".join(drawn)


def picture() -> str:
    lines = printed_lines()
    longest = max(len(re.sub(r"\x1b\[[\d;]*m", "", line)) for line in lines)
    width, height = round(longest * LETTER_WIDTH) + 2 * MARGIN, len(lines) * LINE_HEIGHT + 2 * MARGIN
    texts = [
        f'<text x="{MARGIN}" y="{MARGIN + 14 + row * LINE_HEIGHT}" xml:space="preserve">{spans(line)}</text>'
        for row, line in enumerate(lines)
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"',
            ' font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14">',
            f'<rect width="100%" height="100%" rx="6" fill="{BACKGROUND}"/>',
            *texts,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    (ROOT / "docs/note.svg").write_text(picture(), encoding="utf-8")
