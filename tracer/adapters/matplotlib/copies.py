"""Follows a label into a legend or onto ticks, so that the line that wrote it is named, and not the copier.

A copy is the very same string object as a label that was read out of this figure, or that its handle has.
"""

from __future__ import annotations

from collections.abc import Iterable
from types import FrameType
from typing import Any

import numpy as np

from ... import BoundedTable, WeakTable, capture
from . import texts, ticks
from .changes import Change, Handler, Suspects
from .failure import is_a
from .texts import STRING

_MOST_LABELS = 1024

_read: WeakTable[BoundedTable[int, tuple[str, Suspects]]] = WeakTable()  # by axes, and by the string's id
_labels: WeakTable[tuple[str, Suspects]] = WeakTable()  # by the callbacks of a legend's handle


def label_set(frame: FrameType, _: object) -> None:
    handle = frame.f_locals["self"]
    label = handle._label
    if type(label) is str and label and not label.startswith("_"):
        change = Change(capture())
        earlier = _labels.get(handle._callbacks)  # a container is a tuple, and has no weak references
        repeated = earlier[1][-1:] if earlier and earlier[0] == label else []
        _labels[handle._callbacks] = label, [change, *repeated]


def legend_filled(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    legend, handles = variables["self"], _listed(variables["handles"])
    stand_ins = [each for each in legend.legend_handles if each is not None]
    for position, text in enumerate(legend.texts):
        string, change = text._text, STRING.current(text)
        if change is None or not _may_fail(string):
            continue
        # Its own handle comes first, since several may have been given the same string.
        owners = [each for each in handles[position : position + 1] + handles if _label_of(each) is string]
        source = _label_suspects(owners[0]) if owners else None
        source = source or _where_read(legend._parent_figure, string)
        if source is None and owners:
            source = [change, None]
        if source is not None:
            texts.copies[text] = change, source
        for stand_in in stand_ins[position : position + 1]:
            if _label_of(stand_in) is string:
                _labels[stand_in._callbacks] = string, source or [change]


def legend_labels_read(frame: FrameType, result: Any) -> None:
    for handle, label in zip(*result, strict=True):
        if _may_fail(label) and frame.f_locals["axs"]:
            _note_read(frame.f_locals["axs"][0], label, _label_suspects(handle) or [None])


def legend_texts_read(frame: FrameType, result: Any) -> None:
    axes = frame.f_locals["self"]._axes
    for text in result:
        if axes is not None and _may_fail(text._text):
            _note_read(axes, text._text, texts.string_suspects(text))


def tick_labels_read(level: str) -> Handler:
    def record(frame: FrameType, result: Any) -> None:
        axis = frame.f_locals["self"]
        for text in result:
            if _may_fail(text._text):
                source = ticks.label_suspects(axis, getattr(axis, level), text._text)
                _note_read(axis.axes, text._text, source)
                texts.copies[text] = STRING.record(text), source

    return record


def tick_labels_will_be_set(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    for label in _listed(variables["labels"]):
        if type(label) is not str and is_a(label, "Text") and _may_fail(label._text):
            _note_read(variables["self"].axes, label._text, texts.string_suspects(label))


def tick_labels_set(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    figure = variables["self"].axes._parent_figure
    sources = {label: _where_read(figure, label) for label in variables["labels"] if _may_fail(label)}
    copied = {label: source for label, source in sources.items() if source is not None}
    if copied:
        ticks.copied_labels[variables["formatter"]] = copied


def axes_cleared(frame: FrameType, _: object) -> None:
    axes = frame.f_locals["self"]
    if axes in _read:
        _read[axes] = BoundedTable(_MOST_LABELS)


def _note_read(axes: Any, string: str, source: Suspects) -> None:
    table = _read.get(axes)
    if table is None:
        table = _read[axes] = BoundedTable(_MOST_LABELS)
    table[id(string)] = string, source  # holding the string keeps its id from being used again


def _where_read(figure: Any, string: str) -> Suspects | None:
    for axes in _with_insets(figure._localaxes if figure is not None else ()):
        table = _read.get(axes)
        found = table and table.get(id(string))
        if found:
            return found[1]
    return None


def _with_insets(all_axes: Iterable[Any]) -> Iterable[Any]:
    for axes in all_axes:
        yield axes
        yield from _with_insets(axes.child_axes)


def _label_of(handle: object) -> object:
    return vars(handle).get("_label") if is_a(handle, "Artist", "Container") else None


def _label_suspects(handle: Any) -> Suspects | None:
    known = _labels.get(handle._callbacks) if _label_of(handle) else None
    if known is None:
        return None
    return known[1] if known[0] == handle._label else [*known[1], None]


def _listed(items: Any) -> list[Any]:
    """An iterator is left alone: matplotlib has yet to read it."""
    return list(items) if issubclass(type(items), list | tuple | np.ndarray) and np.iterable(items) else []


def _may_fail(label: object) -> bool:
    return type(label) is str and ("$" in label or not label.isprintable())
