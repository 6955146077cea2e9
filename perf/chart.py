"""The README's chart: what tracing adds to each workload, beside its budget."""

from __future__ import annotations

from html import escape

from .measure import Result

_LEFT, _WIDTH, _ROW, _TOP = 330, 400, 24, 56


def draw(results: list[Result]) -> str:
    rows = [result for result in results if result.rival == "untraced"]
    scale = _WIDTH / max([0.01, *(max(row.quartiles[1], row.budget.at_most or 1) - 1 for row in rows)])

    def x(ratio: float) -> str:
        return f"{_LEFT + max(0, ratio - 1) * scale:.1f}"

    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="22" font-weight="bold">Time that tracing adds</text>',
        '<text x="12" y="40" fill="#555">Bars are medians, thin lines quartiles, and ticks budgets.</text>',
    ]
    for number, row in enumerate(rows):
        y, (low, high) = _TOP + number * _ROW + 12, row.quartiles
        colour = "#2b7bba" if row.holds else "#d1603d"
        shapes += [
            f'<text x="{_LEFT - 68}" y="{y + 4}" text-anchor="end">{escape(row.budget.name)}</text>',
            f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{row.figure - 1:+.1%}</text>',
            f'<path d="M{_LEFT} {y}H{x(row.figure)}" stroke="{colour}" stroke-width="14"/>',
            f'<path d="M{x(low)} {y}H{x(high)}" stroke="#222"/>',
            f'<path d="M{x(row.budget.at_most or 1)} {y - 10}v20" stroke="#222" stroke-width="2"/>',
        ]
    size = f'width="{_LEFT + _WIDTH + 20}" height="{_TOP + len(rows) * _ROW + 10}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, *shapes, "</svg>\n"])
