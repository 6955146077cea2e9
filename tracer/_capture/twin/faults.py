"""Whom the core tells when a probe breaks, or an op cannot hold an origin."""

from __future__ import annotations

from collections.abc import Callable

on_fault: Callable[[Exception], None]
on_unfit_op: Callable[[object], None]


def configure(fault: Callable[[Exception], None], unfit_op: Callable[[object], None], /) -> None:
    global on_fault, on_unfit_op
    on_fault, on_unfit_op = fault, unfit_op
