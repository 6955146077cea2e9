"""Follows a label into a legend or onto ticks, so that the line that wrote it is named, and not the copier.

A copy is the very same string object as its handle's label, or as a label that was read out of this figure.

For any other copy, the note names the line that copied it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ... import BoundedTable, WeakTable, capture
from . import texts, ticks
from .changes import Candidates, Change, Handler
from .failure import is_a
from .texts import STRING, may_fail

_MOST_READINGS = 1024


class Label(NamedTuple):
    string: str  # holding it keeps its id from being used again
    source: Candidates
    formatter: Change | None = None  # which made it, if it is a tick's


_labels: WeakTable[Label] = WeakTable()  # by a handle's callbacks, since a container has no weak references
_read: WeakTable[BoundedTable[int, Label]] = WeakTable()  # by axes, and by the string's id
_arriving: WeakTable[dict[str, Candidates]] = WeakTable()  # by axis, while `set_ticklabels` runs


# Legends


def label_will_be_set(frame: FrameType, _: object) -> None:
    handle = frame.f_locals["self"]
    string = _label_of(handle)
    if may_fail(string):
        known = _labels.get(handle._callbacks)
        if known is None or known.string != string:
            _labels[handle._callbacks] = Label(string, [None])


def label_set(frame: FrameType, _: object) -> None:
    handle = frame.f_locals["self"]
    string, key = handle._label, vars(handle).get("_callbacks")
    earlier = _labels.get(key)
    if key is not None and (earlier is not None or may_fail(string)):
        first = earlier.source[-1:] if earlier is not None and earlier.string == string else []
        _labels[key] = Label(string, [Change(capture()), *first])


def legend_filled(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    legend, handles = variables["self"], _listed(variables["handles"])
    stand_ins = [each for each in legend.legend_handles if each is not None]
    for position, text in enumerate(legend.texts):
        string, change = text._text, STRING.current(text)
        if change is None or not may_fail(string):
            continue
        # Its own handle comes first, since several may have been given the same string.
        owners = [each for each in handles[position : position + 1] + handles if _label_of(each) is string]
        source = _label_source(owners[0]) if owners else None
        source = source or _where_read(legend._parent_figure, string, change)
        if source is None and owners:
            source = [change, None]
        if source is not None:
            texts.copies[text] = change, source
        for stand_in in stand_ins[position : position + 1]:
            if _label_of(stand_in) is string:
                _labels[stand_in._callbacks] = Label(string, source or [change])


def legend_labels_read(frame: FrameType, result: Any) -> None:
    axes = frame.f_locals["self"]
    for handle, string in zip(*result, strict=True):
        if may_fail(string):
            _note_read(axes, Label(string, _label_source(handle) or [None]))


def legend_texts_read(frame: FrameType, result: Any) -> None:
    axes = frame.f_locals["self"]._axes
    for text in result:
        if axes is not None and may_fail(text._text):
            _note_read(axes, Label(text._text, texts.string_candidates(text)))


def _label_of(handle: object) -> Any:
    return vars(handle).get("_label") if is_a(handle, "Artist", "Container") else None


def _label_source(handle: Any) -> Candidates | None:
    known = _labels.get(getattr(handle, "_callbacks", None))
    if known is None:
        return None
    return known.source if known.string == handle._label else [*known.source, None]


# Ticks


def tick_labels_read(level: str) -> Handler:
    def record(frame: FrameType, result: Any) -> None:
        axis = frame.f_locals["self"]
        ticker = getattr(axis, level)
        for text in result:
            if may_fail(text._text):
                source = ticks.label_candidates(axis, ticker, text._text)
                _note_read(axis.axes, Label(text._text, source, ticks.FORMATTER.last(ticker)))
                texts.copies[text] = STRING.record(text), source

    return record


def tick_labels_will_be_set(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    axis, copier = variables["self"], Change(capture())
    sources = _arriving[axis] = {}
    for label in _listed(variables["labels"]):
        if may_fail(label):
            source = _where_read(axis.axes._parent_figure, label, copier)
            if source is not None:
                sources[label] = source
        elif is_a(label, "Text") and may_fail(label._text):
            sources[label._text] = texts.string_candidates(label)


def tick_labels_set(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    sources = _arriving.get(variables["self"])
    if sources:
        ticks.copied_labels[variables["formatter"]] = dict(sources)
        sources.clear()


# Labels that were read


def axes_cleared(frame: FrameType, _: object) -> None:
    axes = frame.f_locals["self"]
    if axes in _read:
        _read[axes] = BoundedTable(_MOST_READINGS)


def _note_read(axes: Any, label: Label) -> None:
    table = _read.get(axes)
    if table is None:
        table = _read[axes] = BoundedTable(_MOST_READINGS)
    table[id(label.string)] = label


def _where_read(figure: Any, string: str, copier: Change) -> Candidates | None:
    for axes in _with_insets(figure._localaxes if figure is not None else ()):
        table = _read.get(axes)
        label = None if table is None else table.get(id(string))
        if label is not None:
            # Once the label has been replaced, this may be a saved copy or the same constant given anew.
            return label.source if _still_has(axes, label) else [copier, *label.source]
    return None


def _still_has(axes: Any, label: Label) -> bool:
    if label.formatter is not None:
        tickers = [ticker for axis in axes._axis_map.values() for ticker in (axis.major, axis.minor)]
        return any(ticks.FORMATTER.last(ticker) is label.formatter for ticker in tickers)
    strings = [_label_of(handle) for handle in (*axes._children, *axes.containers)]
    if axes.legend_ is not None:
        strings += [text._text for text in axes.legend_.texts]
    return any(string is label.string for string in strings)


def _with_insets(all_axes: Iterable[Any]) -> Iterator[Any]:
    for axes in all_axes:
        yield axes
        yield from _with_insets(axes.child_axes)


def _listed(items: Any) -> list[Any]:
    """An iterator is left alone, since matplotlib has yet to read it, and so is a subclass's `__iter__`."""
    kind = type(items)
    if issubclass(kind, list):
        return list.copy(items)
    if issubclass(kind, tuple):
        return list(tuple.__iter__(items))
    if issubclass(kind, np.ndarray):
        return list(np.asarray(items).flat)
    return []
