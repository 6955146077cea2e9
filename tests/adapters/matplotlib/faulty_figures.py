"""Programs that give a figure one bad setting. `# BAD` ends each line that the note must name.

`certain` names that line alone. `among` has it among candidates. `unseen` makes a change that has no
probe, so the answer must be uncertain. `unexplained` must get no note.
"""

import collections
import datetime
import pickle

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import colors, dates, patheffects, ticker
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

TEX = r"$\nosuchsymbol$"
DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 3)]
GRID = [[1.0, 2.0], [3.0, 4.0]]
PROGRAMS = {"certain": [], "among": [], "unseen": [], "unexplained": []}


def expecting(answer):
    return lambda program: PROGRAMS[answer].append(program) or program


certain, among, unseen, unexplained = map(expecting, PROGRAMS)


def broken(*args, **keywords):
    raise LookupError("broken")


def frame_of(columns, index=None):
    import pandas

    return pandas.DataFrame(columns, index=index)


# Texts


@certain
def title(fig, ax):
    ax.set_title("fine")
    ax.set_title(TEX)  # BAD
    ax.title.set_color("gray")
    ax.set_xlabel(r"$\alpha$")


@certain
def label_through_pyplot(fig, ax):
    plt.ylabel(f"two\nlines {TEX}", fontsize=8)  # BAD
    plt.xlabel("fine")


@certain
def suptitle(fig, ax):
    fig.suptitle("fine")
    fig.suptitle(TEX)  # BAD


@certain
def text_moved_later(fig, ax):
    text = ax.text(0.5, 0.5, TEX, bbox={"color": "w"})  # BAD
    text.set_position((0.2, 0.2))


@certain
def annotation_string(fig, ax):
    ax.annotate(TEX, (0.5, 0.5), (0.2, 0.2), arrowprops={})  # BAD


@certain
def through_setp(fig, ax):
    text = ax.text(0, 0, "fine")
    plt.setp(text, text=TEX)  # BAD


@certain
def colorbar_label(fig, ax):
    image = ax.imshow(GRID)
    fig.colorbar(image, label=TEX)  # BAD
    image.set_clim(0, 9)


@certain
def table_cell(fig, ax):
    ax.table([["a", TEX]])  # BAD


@certain
def label_in_three_dimensions(fig, ax):
    space = fig.add_subplot(projection="3d")
    space.set_zlabel(TEX)  # BAD


@certain
def surrogate(fig, ax):
    ax.set_title("file\udcff")  # BAD


@among
def given_twice(fig, ax):
    ax.set_title(TEX)  # BAD
    ax.set_title(ax.get_title(), fontsize=8)  # BAD


@among
def math_turned_on_later(fig, ax):
    text = ax.text(0, 0, TEX, parse_math=False)
    text.set_parse_math(True)  # BAD


@unseen
def string_assigned(fig, ax):
    ax.set_title("fine")._text = TEX


@unseen
def math_assigned(fig, ax):
    ax.text(0, 0, TEX, parse_math=False)._parse_math = True


@unseen
def string_assigned_and_then_restyled(fig, ax):
    text = ax.text(0, 0, "fine")
    text._text = TEX
    text.set(color="red", parse_math=True)


@unseen
def string_assigned_and_then_given_back(fig, ax):
    ax.set_title("fine")._text = TEX
    ax.set_title(ax.get_title())


@unseen
def unpickled_figure(fig, ax):
    ax.set_title(TEX)
    return pickle.loads(pickle.dumps(fig))


# Legends


@certain
def legend_of_a_line(fig, ax):
    ax.plot([1, 2], label=r"$\alpha$")
    ax.plot([1, 2], label=TEX)  # BAD
    ax.legend(reverse=True)


@certain
def legend_of_bars(fig, ax):
    ax.bar([1, 2], [1, 2], label=TEX)  # BAD
    fig.legend()


@certain
def legend_of_error_bars(fig, ax):
    ax.errorbar([1, 2], [1, 2], 0.1, label=TEX)  # BAD
    ax.legend()


@certain
def legend_of_a_proxy(fig, ax):
    proxy = Patch(label=TEX)  # BAD
    ax.legend(handles=[proxy])


@certain
def label_mended_after_the_legend(fig, ax):
    (line,) = ax.plot([1, 2], label=TEX)  # BAD
    ax.legend()
    line.set_label("fine")


@certain
def legend_of_twins(fig, ax):
    twin = ax.twinx()
    lines = ax.plot([1, 2], label="fine")
    lines += twin.plot([1, 2], label=TEX)  # BAD
    ax.legend(lines, [line.get_label() for line in lines])


@certain
def legend_with_other_handles(fig, ax):
    ax.plot([1, 2], label=TEX)  # BAD
    _, labels = ax.get_legend_handles_labels()
    ax.legend([Patch()], labels)


@certain
def legend_of_a_legend(fig, ax):
    ax.plot([1, 2], label=TEX)  # BAD
    ax.legend(handles=ax.legend().legend_handles)


@certain
def legend_with_its_own_labels(fig, ax):
    ax.plot([1, 2], label="fine")
    ax.legend([TEX])  # BAD


@certain
def legend_text_edited(fig, ax):
    ax.plot([1, 2], label=r"$\alpha$")
    legend = ax.legend()
    legend.get_texts()[0].set_text(TEX)  # BAD


@certain
def legend_title(fig, ax):
    ax.plot([1, 2], label="fine")
    ax.legend(title=TEX)  # BAD


@unseen
def label_assigned(fig, ax):
    ax.plot([1, 2], label="fine")[0]._label = TEX
    ax.legend()


@unseen
def label_assigned_and_then_given_back(fig, ax):
    (line,) = ax.plot([1, 2])
    line._label = TEX
    line.set_label(line.get_label())
    ax.legend()


# Tick labels


@certain
def tick_labels(fig, ax):
    ax.set_xticks([0, 1])
    ax.set_xticklabels(["a", TEX])  # BAD
    ax.set_yticks([0, 1], ["a", "b"])
    ax.tick_params(labelrotation=45)


@certain
def minor_tick_labels(fig, ax):
    ax.set_xticks([0.33], [TEX], minor=True)  # BAD
    ax.set_xticks([0, 1], ["a", "b"])


@certain
def tick_labels_rotated(fig, ax):
    ax.set_xticks([0, 1], ["a", TEX])  # BAD
    ax.set_xticklabels(ax.get_xticklabels(), rotation=45)


@certain
def tick_labels_copied_as_strings(fig, ax):
    ax.set_xticks([0, 1], ["a", TEX])  # BAD
    strings = [label.get_text() for label in ax.get_xticklabels()]
    ax.twiny().set_xticks([0, 1], strings)
    ax.set_xticks([])


@certain
def tick_label_edited_and_given_back(fig, ax):
    ax.set_xticks([0, 1], ["a", "b"])
    labels = ax.get_xticklabels()
    labels[1].set_text(TEX)  # BAD
    ax.set_xticklabels(labels)


@certain
def same_string_after_clearing(fig, ax):
    ax.set_xticks([0], [TEX])
    ax.get_xticklabels()
    ax.clear()
    ax.set_xticks([0], [TEX])  # BAD


@among
def same_string_after_it_was_replaced(fig, ax):
    ax.set_xticks([0], [TEX])  # BAD
    ax.get_xticklabels()
    ax.set_xticklabels(["fine"])
    ax.set_xticklabels([TEX])  # BAD


@certain
def same_string_as_in_the_legend(fig, ax):
    ax.plot([1, 2], label=TEX)
    ax.legend()
    ax.set_xticks([0], [TEX])  # BAD


@certain
def box_label(fig, ax):
    ax.boxplot([[1, 2]], tick_labels=["a"])
    ax.boxplot([[1, 2]], positions=[2], tick_labels=[TEX])  # BAD
    ax.boxplot([[1, 2]], positions=[3], tick_labels=["c"])


@certain
def category(fig, ax):
    ax.bar(["a", "b"], [1, 2])
    ax.bar(["b", TEX], [1, 2])  # BAD
    ax.plot(["c", TEX], [1, 2])


@certain
def category_copied(fig, ax):
    ax.bar(["a", TEX], [1, 2])  # BAD
    ax.set_xticks(ax.get_xticks(), ax.get_xticklabels(), rotation=45)


@certain
def formatter_that_makes_bad_math(fig, ax):
    ax.yaxis.set_major_formatter("${x}^^2$")  # BAD
    ax.plot([1, 2])


@certain
def unit_that_is_bad_math(fig, ax):
    ax.yaxis.set_major_formatter(ticker.EngFormatter(TEX))  # BAD


@unseen
def fixed_labels_edited(fig, ax):
    labels = ["a", "b"]
    ax.set_xticks([0, 1])
    ax.xaxis.set_major_formatter(ticker.FixedFormatter(labels))
    labels[1] = TEX


# Formatters, locators and limits


@certain
def function_formatter(fig, ax):
    ax.xaxis.set_major_formatter(broken)  # BAD
    ax.yaxis.set_major_formatter(lambda value, position: "fine")
    ax.set_xlim(0, 5)


@among
def ticks_beyond_the_table_of_a_formatter(fig, ax):
    ax.xaxis.set_major_formatter(lambda value, position: "ab"[int(value)])
    ax.set_xticks([0, 1, 2])  # BAD


@among
def minor_ticks_beyond_the_table_of_a_formatter(fig, ax):
    ax.xaxis.set_minor_formatter(lambda value, position: "ab"[int(value)])
    ax.set_xticks([0.25, 1.25, 2.25], minor=True)  # BAD


@certain
def template_formatter(fig, ax):
    ax.xaxis.set_major_formatter("{x:d}")  # BAD


@certain
def formatter_of_a_shared_axis(fig, ax):
    other = fig.add_subplot(212, sharex=ax)
    other.xaxis.set_major_formatter(ticker.FormatStrFormatter("%d %d"))  # BAD


@certain
def formatter_of_a_colorbar(fig, ax):
    image = ax.imshow(GRID)
    fig.colorbar(image, format=ticker.FuncFormatter(broken))  # BAD
    image.set_clim(0, 9)


@certain
def own_locator(fig, ax):
    class Broken(ticker.Locator):
        def __call__(self):
            broken()

    ax.xaxis.set_minor_locator(Broken())  # BAD


@certain
def limit_beyond_the_calendar(fig, ax):
    ax.plot(DAYS, [1, 2, 3])
    ax.set_xlim(right=1e9)  # BAD
    ax.set_xlim(left=DAYS[0])
    ax.xaxis.set_major_locator(dates.MonthLocator())
    ax.invert_xaxis()
    ax.twinx()


@certain
def data_beyond_the_calendar(fig, ax):
    ax.plot(DAYS, [1, 2, 3])
    ax.plot([1.6e9], [1])  # BAD
    ax.plot(DAYS, [3, 2, 9])
    ax.relim()


@among
def seconds_formatted_as_days(fig, ax):
    ax.plot([1.6e9, 1.7e9], [1, 2])  # BAD
    ax.xaxis.set_major_formatter(dates.DateFormatter("%Y"))  # BAD


@certain
def limits_that_overflow(fig, ax):
    ax.plot([1, 2])
    ax.set_ylim(-1e308, 1e308)  # BAD


@unseen
def template_assigned(fig, ax):
    ax.xaxis.set_major_formatter("{x}")
    ax.xaxis.get_major_formatter().fmt = "{y}"


@unseen
def function_assigned(fig, ax):
    ax.xaxis.set_major_formatter(lambda value, position: "a")
    formatter = ax.xaxis.get_major_formatter()
    formatter.func = None
    formatter.func = lambda value, position: broken()


@unseen
def limit_assigned(fig, ax):
    ax.plot(DAYS, [1, 2, 3])
    ax.set_xlim(DAYS[0], DAYS[1])
    ax.viewLim.x1 = 1e9
    ax.set_xlim(left=DAYS[1])


# Data


@certain
def longer_y(fig, ax):
    (line,) = ax.plot([1, 2, 3])
    line.set_ydata([1, 2, 3, 4])  # BAD
    line.set_linewidth(2)


@certain
def both_halves(fig, ax):
    (line,) = ax.plot([], [])
    line.set_data(np.arange(3), np.arange(4))  # BAD


@certain
def emptied_half(fig, ax):
    (line,) = ax.plot([1, 2, 3])
    line.set_xdata([])  # BAD


@certain
def words_as_data(fig, ax):
    (line,) = ax.plot([1, 2])
    line.set_xdata([1, object()])  # BAD
    line.set_ydata([3, 4])


@certain
def line_added_as_an_artist(fig, ax):
    line = Line2D([], [1, 2, 3])  # BAD
    fig.add_artist(line)


@among
def halves_from_two_lines(fig, ax):
    (line,) = ax.plot([1, 2])
    line.set_xdata([1, 2, 3])  # BAD
    line.set_ydata([1, 2, 3, 4])  # BAD


@certain
def markevery(fig, ax):
    (line,) = ax.plot([1, 2], "o", markevery="often")  # BAD
    line.set_ydata([3, 4])


@among
def data_shorter_than_markevery(fig, ax):
    (line,) = ax.plot([1, 2, 3], "o", markevery=[2])
    line.set_data([1], [1])  # BAD


@certain
def text_at_a_word(fig, ax):
    text = ax.text("left", 0.5, "fine")  # BAD
    text.set_y(0.2)
    text.set_text("other")


@certain
def text_moved_to_nothing(fig, ax):
    text = ax.text(0.5, 0.5, "fine")
    text.set_y(None)  # BAD
    text.set_x(0.2)


@certain
def annotation_system(fig, ax):
    note = ax.annotate("fine", (0.5, 0.5), (1, 1), textcoords="offset inches")  # BAD
    note.set_text("other")


@certain
def annotated_point(fig, ax):
    note = ax.annotate("fine", ([1, 2], 0.5), (1, 1))  # BAD
    note.set_position((0.1, 0.1))


@certain
def bar_height(fig, ax):
    bars = ax.bar([1, 2], [1, 2])
    bars[1].set_height(None)  # BAD
    bars[1].set_width(0.5)


@among
def width_that_does_not_suit_a_date(fig, ax):
    ax.plot(DAYS, [1, 2, 3])
    box = ax.add_patch(Rectangle((DAYS[0], 1), datetime.timedelta(1), 1))
    box.set_width(2.0)  # BAD


@among
def date_on_an_axis_of_categories(fig, ax):
    ax.text(DAYS[0], 1, "fine")  # BAD
    ax.plot(["a", "b"], [1, 2])  # BAD


@certain
def colours_of_rank_two(fig, ax):
    points = ax.scatter([1, 2], [1, 2], c=[1, 2])
    points.set_array(GRID)  # BAD


@unseen
def list_grown_in_place(fig, ax):
    (line,) = ax.plot([1, 2])
    line.set_ydata([1, 2])
    line.get_ydata().append(3)


@unseen
def deque_grown_in_place(fig, ax):
    (line,) = ax.plot([1, 2])
    line.set_ydata(collections.deque([1, 2]))
    line.get_ydata().append(3)


@unseen
def number_replaced_by_a_list(fig, ax):
    ax.text(np.float64(0), 0, "fine")._x = [1, 2]


@unseen
def item_replaced_in_place(fig, ax):
    (line,) = ax.plot([1, 2])
    line.set_ydata([1, 2])
    line.get_ydata()[0] = object()


@unseen
def point_assigned(fig, ax):
    ax.annotate("fine", (0.5, 0.5)).xy = (None, 0.5)


@among
def path_effect_given_later(fig, ax):
    (line,) = ax.plot([1, 2])
    line.set_path_effects([patheffects.Stroke(nonsense=1)])  # BAD
    line.set_markeredgewidth(2)


@among
def path_effect_before_many_other_settings(fig, ax):
    (line,) = ax.plot([1, 2], path_effects=[patheffects.Stroke(nonsense=1)])  # BAD
    line.set_markeredgewidth(2)
    line.set_markeredgecolor("red")
    line.set_markerfacecolor("red")
    line.set_markerfacecoloralt("red")
    line.set_snap(True)
    line.set_label("costs")


@among
def marker_colour_given_later(fig, ax):
    (line,) = ax.plot([1, 2], marker="o")
    line.set(mfc="ligthgrey")  # BAD


@among
def radius_given_later(fig, ax):
    circle = ax.add_patch(plt.Circle((0.5, 0.5), 0.1))
    circle.set_radius("wide")  # BAD


# Norms


@certain
def clim(fig, ax):
    image = ax.imshow(GRID)
    image.set_clim(5, 0)  # BAD
    image.set_data([[1, 2], [0, 1]])
    image.set_cmap("gray")


@certain
def one_limit(fig, ax):
    points = ax.scatter([1, 2], [1, 2], c=[1, 2])
    points.set_clim(20, 30)
    points.norm.vmax = 3  # BAD


@certain
def vmin_above_the_data(fig, ax):
    ax.pcolormesh(GRID, vmin=100)  # BAD


@certain
def logarithm_of_zero(fig, ax):
    norm = colors.LogNorm(0, 1)
    image = ax.imshow(GRID, norm=norm)  # BAD
    image.set_clim(vmax=5)


@certain
def norm_that_is_scaled_while_drawn(fig, ax):
    image = ax.imshow(GRID)
    image.set_norm(colors.LogNorm(vmin=100))  # BAD


@certain
def shared_norm(fig, ax):
    norm = colors.LogNorm(1, 4)
    ax.imshow(GRID, norm=norm)
    other = fig.add_subplot(212).imshow(GRID, norm=norm)
    other.set_clim(-1, 4)  # BAD


@among
def limits_from_two_lines(fig, ax):
    image = ax.imshow(GRID)
    image.set_clim(vmin=50)  # BAD
    image.set_clim(vmax=9)  # BAD


@unseen
def limit_of_a_norm_assigned(fig, ax):
    image = ax.imshow(GRID)
    image.set_clim(0, 5)
    image.norm._vmin = 9.0


@unseen
def limit_assigned_and_then_given_back(fig, ax):
    image = ax.imshow(GRID)
    image.norm._vmin = 9.0
    image.set_clim(image.get_clim())


@unseen
def pixels_edited_in_place(fig, ax):
    image = ax.imshow(np.ones((64, 64)))
    image.set_norm(colors.Normalize(vmin=0))
    image.get_array()[:] = -1


# pandas


@certain
def pandas_column(fig, ax):
    frame_of({"a": [1, 2]}).plot(ax=ax)
    frame_of({TEX: [1, 2]}).plot(ax=ax)  # BAD
    frame_of({"b": [1, 2]}).plot(ax=ax)


@certain
def pandas_bars_in_a_growing_legend(fig, ax):
    frame_of({TEX: [1, 2]}).plot.bar(ax=ax)  # BAD
    frame_of({"b": [1, 2]}).plot(ax=ax)


@certain
def pandas_index(fig, ax):
    frame_of({"a": [1, 2]}, index=["x", TEX]).plot.bar(ax=ax)  # BAD
    ax.set_xticklabels(ax.get_xticklabels(), rotation=0)


@certain
def pandas_title(fig, ax):
    frame_of({"a": [1, 2]}).a.plot(ax=ax, title=TEX)  # BAD


@certain
def pandas_words_as_data(fig, ax):
    (line,) = ax.plot([1, 2])
    line.set_ydata(frame_of({"a": ["x", "y"]}).a)  # BAD


@among
def pandas_minutes_formatted_as_days(fig, ax):
    minutes = np.arange("2020-01-01T00:00", "2020-01-01T00:03", dtype="datetime64[m]")
    frame_of({"a": [1, 2, 3]}, index=minutes).plot(ax=ax)
    ax.xaxis.set_major_formatter(dates.DateFormatter("%H"))  # BAD


# A rule must not name its own setting for the error of another


@among
def alpha_that_does_not_suit_the_colours(fig, ax):
    points = ax.scatter([1, 2], [1, 2], c=[1, 2])
    points.set_alpha([0.1, 0.2, 0.3])  # BAD


@among
def path_effect_of_a_text(fig, ax):
    text = ax.text(0.5, 0.5, "fine")
    text.set_path_effects([None])  # BAD


@unseen
def large_markevery_edited_in_place(fig, ax):
    every = np.zeros(5000, int)
    ax.plot([1, 2], "o", markevery=every)
    every[0] = 7


@unseen
def user_list_grown_in_place(fig, ax):
    values = collections.UserList([1, 2])
    (line,) = ax.plot([1, 2])
    line.set_ydata(values)
    line.get_ydata().append(3)


@certain
def tick_labels_copied_through_a_tuple(fig, ax):
    ax.set_xticks([0, 1], ["a", TEX])  # BAD
    ax.set_xticklabels(tuple(ax.get_xticklabels()))


@certain
def tick_labels_copied_through_an_array(fig, ax):
    ax.set_xticks([0, 1], ["a", TEX])  # BAD
    ax.set_xticklabels(np.array(ax.get_xticklabels()))


# No setting of an artist is at fault


@unexplained
def callback(fig, ax):
    ax.set_title("fine")
    fig.canvas.mpl_connect("draw_event", broken)


@unexplained
def scale_shared_by_all(fig, ax):
    ax.annotate("fine", (0.5, 0.5))
    ax.set_xscale("function", functions=(lambda x: x, lambda x: x))
    ax.xaxis.get_transform()._forward = broken


@unexplained
def unsortable_zorder(fig, ax):
    ax.plot([1, 2], zorder="top")
