"""Who can have made columns of unequal lengths."""

from __future__ import annotations

import re
from types import FrameType

from ... import WeakTable
from .functions import MAPPED, PLUGIN, given_to
from .messages import Error, complaint
from .parts import Op, Part
from .steps import SQL, Step

_MESSAGE = re.compile(
    r"zip node received non-equal|can't broadcast Series|unable to add a column of length|"
    r"Series.* length \d+ doesn't match the DataFrame height|cannot evaluate two Series of different lengths|"
    r"filter's length|lengths don't match|shapes of `self`, `mask` and `other`|"
    r"length of the window expression did not match|expressions must have matching group lengths|"
    r"mismatch between .* height|expected struct fields to have given length|"
    r"could not create a new DataFrame: .*(length|height)|arguments for `.*` have different lengths"
)
_CHANGING = re.compile(
    r"drop_nulls|drop_nans|filter|slice|head|tail|(arg_)?unique(_stable|_counts)?|.*explode|gather(_every)?|append|"
    r"(top|bottom)_k(_by)?|mode|value_counts|rle|hist|arg_where|arg_true|extend_constant|reshape|sample|"
    r"(int|date|datetime|time)_range|linear_space|repeat|search_sorted|concat(_expr)?|cat\.get_categories|diff|"
    r"over|(cum_)?(fold|reduce)"
)
_REDUCING = re.compile(
    r"sum|mean|median|min|max|nan_m..|first|last|count|len|n_unique|std|var|any|all|implode|list|product|"
    r"null_count|quantile|arg_m.."
)

_resized: WeakTable[bool] = WeakTable()  # by Expr: it has an option, which is not printed, to change length


def option_given(frame: FrameType, built: object) -> None:
    variables = frame.f_locals
    if variables.get("mapping_strategy") == "explode" or variables.get("null_behavior") == "drop":
        _resized[built] = True


def is_about_lengths(error: Error) -> bool:
    return bool(_MESSAGE.search(complaint(error)))


def may_change_length(op: Op) -> bool:
    if isinstance(op, Step):
        is_side_by_side = any(word.startswith("horizontal") for word in op.words)
        return op.kind in (SQL, "with_context", "map_batches", "map_groups") or is_side_by_side
    return _has_its_own_length(op) and _meets_another_column(op)


def _has_its_own_length(part: Part) -> bool:
    if MAPPED in part.own_text:
        given = given_to(part)
        return given is None or not given.keeps_length
    if PLUGIN.search(part.own_text):
        return True
    if not part.inputs:
        is_a_table_of_values = part.whole is not None and part.whole.call.startswith(("is_in", "replace"))
        return part.text.startswith("Series") and not is_a_table_of_values
    if part.call == "int_range" and [each.text for each in part.inputs] == ["dyn int: 0", "len()"]:
        return False  # the usual way to number rows
    if part.call in ("over", "diff") and part.built:
        return any(each in _resized for each in part.built)
    return bool(_CHANGING.fullmatch(part.call))


def _may_be_a_column(part: Part) -> bool:
    return not part.is_literal or bool(part.inputs) or part.text.startswith("Series")


def _meets_another_column(part: Part) -> bool:
    for whole in list(part.outward())[1:]:
        if whole.call == "over" or sum(map(_may_be_a_column, whole.inputs)) > 1:
            return True
        if _REDUCING.fullmatch(whole.call):
            return False
    if part.scope is not None or part.step.kind == "agg":
        return False  # each list or group may have any length
    is_alone = len(part.step.expressions) == 1 and list(part.outward())[-1].columns() is not None
    return not (part.step.kind in ("select", "select_seq") and is_alone)
