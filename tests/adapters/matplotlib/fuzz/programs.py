"""Random programs: many similar artists and setters, one statement a line, and one planted fault."""

import random
from dataclasses import dataclass

PRELUDE = """\
import datetime
import matplotlib.pyplot as plt, numpy as np, pandas as pd
from matplotlib import colors, dates, ticker
DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 3)]
GRID = np.arange(1.0, 5.0).reshape(2, 2)
def broken(value, position): raise LookupError
fig, axes = plt.subplots(1, 2, figsize=(3, 2), dpi=40)
"""
GOOD_STRINGS = ["'a'", "'b c'", r"r'$\alpha$'", "'$x_1$'", "'5 $'"]
BAD_STRINGS = [r"r'$\nosuch$'", "'$x_1_2$'", r"'a\n${$'"]


@dataclass
class Kind:
    """Statements about the object `@` on the axes `ax`. Where `%` stands, a good or a bad value goes."""

    makers: list[str]
    setters: list[str]
    good: list[str]
    bad: list[str]
    bystanders: list[str]  # change something else of the object, or copy the value
    unseen: str  # sets the value behind the probes' back
    setup: str = "pass"
    finish: tuple[str, ...] = ("pass",)
    is_one_for_each_axes: bool = False
    can_be_made_bad: bool = True


RESTYLING = ["@.set_color('red')", "@.set_alpha(0.5)", "plt.setp(@, zorder=4)"]
KINDS = {
    "text": Kind(
        [
            "@ = ax.text(0.5, 0.5, %)",
            "@ = fig.text(0.1, 0.1, %)",
            "@ = ax.annotate(%, (1, 1), annotation_clip=False)",
        ],
        ["@.set_text(%)", "@.set(text=%, size=7)", "plt.setp(@, text=%)", "@.update({'text': %})"],
        GOOD_STRINGS,
        BAD_STRINGS,
        [*RESTYLING, "@.set_position((0.3, 0.3))", "@.set_parse_math(True)", "@.set_usetex(False)"],
        "@._text = %",
    ),
    "axis label": Kind(
        ["@ = ax.set_xlabel(%)", "plt.sca(ax); @ = plt.xlabel(%)"],
        ["ax.set_xlabel(%)", "ax.set(xlabel=%)", "@.set_text(%)", "ax.xaxis.set_label_text(%)"],
        GOOD_STRINGS,
        BAD_STRINGS,
        [*RESTYLING, "ax.set_ylabel('y')", "ax.set_xlabel(ax.get_xlabel())"],
        "@._text = %",
        is_one_for_each_axes=True,
    ),
    "legend label": Kind(
        [
            "@, = ax.plot([1, 2], label=%)",
            "@ = ax.scatter([1], [1], label=%)",
            "@ = ax.bar([1], [1], label=%)",
            "pd.DataFrame({%: [1, 2]}).plot(ax=ax); @ = ax.lines[-1]",
        ],
        ["@.set_label(%)", "@.set_label(s=%)"],
        GOOD_STRINGS,
        BAD_STRINGS,
        ["ax.legend(loc=1)", "ax.get_legend_handles_labels()"],
        "@._label = %",
        finish=(
            "ax.legend(loc=1)",
            "ax.legend(*ax.get_legend_handles_labels(), loc=2)",
            "ax.legend(loc=1); fig.legend()",
        ),
    ),
    "tick label": Kind(
        [
            "ax.set_xticks([0, 1], ['a', %])",
            "plt.sca(ax); plt.xticks([0, 1], [%, 'b'])",
            "pd.Series([1, 2], index=['e', %]).plot.bar(ax=ax)",
        ],
        ["ax.set_xticklabels(['c', %])", "ax.xaxis.set_major_formatter(ticker.FixedFormatter([%, 'd']))"],
        GOOD_STRINGS,
        BAD_STRINGS,
        [
            "ax.set_xticklabels(ax.get_xticklabels(), rotation=30)",
            "ax.set_xticklabels([each.get_text() for each in ax.get_xticklabels()])",
            "ax.tick_params(labelsize=6)",
            "ax.set_yticks([0, 1], ['$y$', 'z'])",
        ],
        "ax.xaxis.major._formatter = ticker.FixedFormatter([%, %])",
        is_one_for_each_axes=True,
    ),
    "line data": Kind(
        ["@, = ax.plot([1, 2, 3], %)", "@, = ax.step([1, 2, 3], %)"],
        ["@.set_ydata(%)", "@.set_data([4, 5, 6], %)", "@.set(ydata=%)"],
        ["[1, 2, 3]", "np.ones(3)", "(3, 2, 1)"],
        ["[1, 2]", "np.ones(4)", "[1, 2, object()]"],
        [*RESTYLING, "@.set_xdata([0, 1, 2])", "@.set_markevery(2)"],
        "@._yorig = %; @._invalidy = True",
        can_be_made_bad=False,
    ),
    "text position": Kind(
        ["@ = ax.text(%, 0.5, 'a')", "@ = fig.text(%, 0.5, 'a')"],
        ["@.set_x(%)", "@.set_position((%, 0.2))", "@.set(x=%)"],
        ["0.5", "0", "np.float64(0.25)"],
        ["None", "[1, 2]", "object()"],
        [*RESTYLING, "@.set_y(0.1)", "@.set_text('b')"],
        "@._x = %",
    ),
    "norm": Kind(
        ["@ = ax.imshow(GRID, norm=colors.LogNorm(*%))", "@ = ax.pcolormesh(GRID, norm=colors.LogNorm(*%))"],
        ["@.set_clim(*%)", "@.set_norm(colors.LogNorm(*%))", "plt.setp(@, clim=%)", "@.set(clim=%)"],
        ["(1, 4)", "(2, 9)", "(0.5, 3)"],
        ["(5, 1)", "(0, 4)", "(-1, 3)", "(20, 9)"],
        ["@.set_cmap('gray')", "@.set_array(GRID * 2)", "@.set_alpha(0.5)", "@.set_clim(@.get_clim())"],
        "@.norm._vmin, @.norm._vmax = %",
    ),
    "formatter": Kind(
        ["ax.yaxis.set_major_formatter(%)"],
        ["ax.yaxis.set_major_formatter(%)", "ax.yaxis.set(major_formatter=%)"],
        ["'{x}'", "lambda value, position: 'a'", "ticker.PercentFormatter()"],
        ["'{y}'", "broken", "ticker.FormatStrFormatter('%d%d')", "'${x}^^2$'"],
        ["ax.set_ylim(0, 7)", "ax.xaxis.set_major_formatter('{x}')", "ax.set_yticks([0, 1])", "ax.plot([1])"],
        "ax.yaxis.major._formatter = ticker.FuncFormatter(broken)",
        is_one_for_each_axes=True,
    ),
    "date limit": Kind(
        ["ax.set_xlim(DAYS[0], %)"],
        ["ax.set_xlim(DAYS[0], %)", "ax.set(xlim=(DAYS[0], %))", "plt.sca(ax); plt.xlim(DAYS[0], %)"],
        ["DAYS[1]", "DAYS[2]", "18270.0"],
        ["1e9", "5e6"],
        [
            "ax.set_xlim(left=18260)",
            "ax.set_ylim(0, 5)",
            "ax.xaxis.set_major_formatter(dates.DateFormatter('%d'))",
        ],
        "ax.viewLim.x1 = %",
        setup="ax.plot(DAYS, [1, 2, 3])",
        is_one_for_each_axes=True,
    ),
}


@dataclass
class Program:
    kind: str
    source: str
    faulty_line: int
    is_seen: bool


def generate(seed):
    chance = random.Random(seed)
    name = list(KINDS)[seed % len(KINDS)]
    kind = KINDS[name]
    count = 2 if kind.is_one_for_each_axes else chance.randint(3, 6)
    victim, is_seen = chance.randrange(count), chance.random() < 0.8

    def statement(templates, number, values=kind.good):
        text = chance.choice(templates).replace("%d", "\0").replace("%", chance.choice(values))
        return f"ax = axes[{number % 2}]; " + text.replace("\0", "%d").replace("@", f"item{number}")

    def some(templates, number):
        return [statement(templates, number) for _ in range(chance.randint(0, 3))]

    stories, fault = [], None
    for number in range(count):
        story = [statement(kind.makers, number), *some(kind.setters + kind.bystanders, number)]
        if chance.random() < 0.3:  # a decoy: a bad value that is mended in time
            story += [statement(kind.setters, number, kind.bad), statement(kind.setters, number)]
        if number == victim:
            as_made = is_seen and kind.can_be_made_bad and chance.random() < 0.3
            templates = kind.makers if as_made else kind.setters if is_seen else [kind.unseen]
            fault = statement(templates, number, kind.bad) + "  # the fault"
            story = [*([] if as_made else story), fault, *some(kind.bystanders, number)]
        stories.append(story)

    lines = [*PRELUDE.splitlines(), *(statement([kind.setup], number) for number in (0, 1))]
    while any(stories):
        lines.append(chance.choice([story for story in stories if story]).pop(0))
        if chance.random() < 0.03:  # as a notebook would, which goes on after a failure
            lines += ["try: fig.canvas.draw()", "except Exception: pass"]
    lines += [statement(kind.finish, number) for number in (0, 1)]
    return Program(name, "\n".join(lines) + "\n", lines.index(fault) + 1, is_seen)
