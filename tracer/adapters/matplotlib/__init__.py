"""matplotlib: an error while drawing shows the line that gave the bad setting. See docs/matplotlib.md.

Setters record their line and a fingerprint (`changes`). When an error leaves a drawing, `blame` reads
the traceback for the setting that failed. These modules import nothing of matplotlib.
"""

from operator import attrgetter

from ... import Adapter, Probe
from . import blame, copies, data, limits, norms, texts, ticks
from .changes import Handler, line_recorder, recorder


def _after(target: str, handler: Handler, reads: str = "", before: Handler | None = None) -> Probe:
    return Probe(f"matplotlib.{target}", on_start=before, on_return=handler, reads=f"self, {reads}")


_TEXTS = [
    _after("text:Text.__init__", texts.text_made),
    _after("text:Text.set_text", texts.string_set, before=texts.string_will_be_set),
    _after("text:Text.set_parse_math", texts.markup_set),
    _after("text:Text.set_usetex", texts.usetex_set, "usetex"),
]

_COPIES = [
    _after("artist:Artist.set_label", copies.label_set, before=copies.label_will_be_set),
    _after("container:Container.__init__", copies.label_set),
    _after("legend:Legend._init_legend_box", copies.legend_filled, "handles"),
    _after("legend:Legend.get_texts", copies.legend_texts_read),
    _after("axes._axes:Axes.get_legend_handles_labels", copies.legend_labels_read),
    _after("axis:Axis.get_majorticklabels", copies.tick_labels_read("major")),
    _after("axis:Axis.get_minorticklabels", copies.tick_labels_read("minor")),
    _after(
        "axis:Axis.set_ticklabels",
        copies.tick_labels_set,
        "labels, formatter",
        copies.tick_labels_will_be_set,
    ),
    _after("axes._base:_AxesBase.clear", copies.axes_cleared),
]

_DATA = [
    _after("lines:Line2D.set_xdata", data.unless_for_a_tick(data.X_DATA)),
    _after("lines:Line2D.set_ydata", data.unless_for_a_tick(data.Y_DATA)),
    _after("lines:Line2D.set_markevery", data.markevery_set, "every"),
    _after("text:Text.set_x", data.unless_for_a_tick(data.X)),
    _after("text:Text.set_y", data.unless_for_a_tick(data.Y)),
    _after("text:_AnnotationBase.__init__", recorder(data.TARGET, data.TARGET_SYSTEM)),
    _after("text:Annotation.__init__", recorder(data.TEXT_SYSTEM)),
    _after("text:Annotation.set_anncoords", recorder(data.TEXT_SYSTEM)),
    _after("patches:Rectangle.__init__", data.rectangle_set),
    _after("patches:Rectangle.set_bounds", data.rectangle_set),
    _after("patches:Rectangle.set_xy", recorder(data.LEFT, data.BOTTOM)),
    _after("patches:Rectangle.set_x", recorder(data.LEFT)),
    _after("patches:Rectangle.set_y", recorder(data.BOTTOM)),
    _after("patches:Rectangle.set_width", recorder(data.WIDTH)),
    _after("patches:Rectangle.set_height", recorder(data.HEIGHT)),
    _after("image:_ImageBase.set_data", recorder(data.ARRAY)),
    _after("colorizer:_ScalarMappable.set_array", recorder(data.ARRAY)),
    _after("artist:Artist._set_alpha_for_array", recorder(data.ALPHA)),
    _after("collections:Collection.set_offsets", recorder(data.OFFSETS)),
    _after("axis:Axis.update_units", data.units_set),
    _after("axis:Axis.set_units", data.units_set),
]

# These take any value, and no rule knows their errors. Their lines are among an artist's candidates.
_UNCHECKED = {
    "artist:Artist": "agg_filter path_effects sketch_params snap",
    "collections:Collection": "linewidth offset_transform paths",
    "image:_ImageBase": "resample",
    "patches:Circle": "radius",
    "patches:Ellipse": "center height width",
    "text:Text": "fontfeatures",
}
# Each tick calls these too, so they are seen only once the artist has been added to a figure.
_UNCHECKED_AND_FREQUENT = {
    "artist:Artist": "transform",
    "lines:Line2D": "markeredgecolor markeredgewidth markerfacecolor markerfacecoloralt",
    "text:Text": "fontfamily",
}
_OTHERS = [
    Probe(f"matplotlib.{holder}.set_{name}", on_start=line_recorder(), reads="self", when=when, optional=True)
    for setters, when in (
        (_UNCHECKED, None),
        (_UNCHECKED_AND_FREQUENT, ("self", attrgetter("_remove_method"))),
    )
    for holder, names in setters.items()
    for name in names.split()
]

_NORMS = [
    _after("colors:Normalize.__init__", norms.norm_made),
    _after(
        "colors:Normalize.vmin.fset", norms.limit_set(norms.VMIN), before=norms.limit_will_be_set(norms.VMIN)
    ),
    _after(
        "colors:Normalize.vmax.fset", norms.limit_set(norms.VMAX), before=norms.limit_will_be_set(norms.VMAX)
    ),
    _after("colorizer:Colorizer.norm.fset", norms.norm_given, "in_init"),
]

_TICKS = [
    _after("axis:Ticker.formatter.fset", ticks.helper_given(ticks.FORMATTER, "formatter"), "formatter"),
    _after("axis:Ticker.locator.fset", ticks.helper_given(ticks.LOCATOR, "locator"), "locator"),
    _after("axes._axes:Axes.bxp", ticks.boxes_labelled, "formatter, datalabels"),
    _after("category:UnitData.update", ticks.categories_grew, before=ticks.categories_will_grow),
    _after("axis:Axis._set_lim", limits.view_changed, before=limits.view_will_change),
    _after("axis:Axis._set_tick_locations", limits.view_changed, before=limits.view_will_change),
    _after("axes._base:_AxesBase.update_datalim", limits.data_grew, before=limits.data_will_grow),
    _after(
        "axes._base:_AxesBase._update_line_limits", limits.line_was_measured, "line", limits.data_will_grow
    ),
]

# The frames that rules read, or that are known by their name.
_FRAMES = [
    "_mathtext:Parser.parse(s)",
    "artist:Artist.convert_xunits()",
    "artist:Artist.convert_yunits()",
    "axes._base:_AxesBase.apply_aspect()",
    "axes._base:_AxesBase.autoscale_view.<locals>.handle_single_axis(axis)",
    "axis:Axis._get_tick()",
    "axis:Axis.convert_units(self)",
    "axis:Tick.__init__()",
    "axes._base:_AxesBase._init_axis()",
    "collections:Collection.update_scalarmappable(self)",
    "colors:LogNorm.__call__(t_vmin, t_vmax)",
    "dates:_from_ordinalf()",
    "lines:Line2D.recache(self, always, x, y)",
    "lines:_mark_every_path()",
    "patches:Rectangle._convert_units(self)",
    "text:Text._get_layout(self)",
    "text:Text._reset_visual_defaults()",
    "text:Text.draw(self, trans, posx, posy)",
    "text:Text.get_unitless_position(self, x)",
    "text:_AnnotationBase._get_position_xy()",
    "text:_AnnotationBase._get_xy(self)",
    "text:_AnnotationBase._get_xy_transform(self)",
]

_MEMBERS = {
    "artist:Artist": "_alpha _axes _callbacks _label _parent_figure _remove_method",
    "axes._base:_AxesBase": "_AxesBase__clear _axis_map _children _viewLim",
    "axis:Axis": "_converter _get_shared_axis _scale",
    "axis:Ticker": "_formatter _locator",
    "category:StrCategoryFormatter": "_units",
    "category:UnitData": "_mapping",
    "collections:Collection": "_offsets",
    "collections:_MeshData": "__name__",
    "colorizer:Colorizer": "_norm",
    "colorizer:_ScalarMappable": "_A _colorizer",
    "colors:Normalize": "_clip _vmax _vmin",
    "container:Container": "_callbacks _label",
    "figure:FigureBase": "_localaxes",
    "lines:Line2D": "_invalidx _invalidy _markevery _xorig _yorig",
    "patches:Rectangle": "_height _width _x0 _y0",
    "text:Annotation": "_textcoords",
    "text:Text": "_parse_math _text _usetex _x _y",
    "transforms:Bbox": "_points",
}

ADAPTER = Adapter(
    "matplotlib",
    [
        Probe("matplotlib.artist:Artist.__init__", builds=True),
        *_TEXTS,
        *_COPIES,
        *_DATA,
        *_OTHERS,
        *_NORMS,
        *_TICKS,
        *(Probe(target, on_raise=blame.drawing_failed) for target in blame.DRAWINGS),
    ],
    packages="matplotlib, mpl_toolkits",
    oldest="3.10",
    relies_on=[
        *(f"matplotlib.{frame}" for frame in _FRAMES),
        *(f"matplotlib.{holder}.{name}" for holder, names in _MEMBERS.items() for name in names.split()),
    ],
)
