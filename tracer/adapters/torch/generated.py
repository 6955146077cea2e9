"""Frames of code that `torch.compile` or `torch.fx` wrote mean nothing to a reader. These replace them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from os import sep
from typing import Any

from ... import Origin, owner_of

type Frames = list[dict[str, Any]]

_GRAPH_FILE = "<eval_with_key>"
_ENTERS_COMPILED_CODE = (f"{sep}_dynamo{sep}eval_frame.py", "compile_wrapper")
_TRACES = (f"{sep}fx{sep}_symbolic_trace.py", "trace")
_RUNS_A_GRAPH = (
    _GRAPH_FILE,
    f"{sep}_functorch{sep}aot_autograd.py",
    f"{sep}_functorch{sep}_aot_autograd{sep}",
    f"{sep}_inductor{sep}",
)


def in_the_programs_terms(origin: Origin, lines_of_graphs: Mapping[str, Origin]) -> Origin:
    if is_compiled(origin):
        outside, inside = _split(origin, _ENTERS_COMPILED_CODE, max)
        # Between two graphs, ops run as they were written, though under frames that Dynamo rewrote.
        if _is_in_a_graph(origin) or any(_is_rewritten(frame) for frame in inside):
            return Origin.from_frames(outside)
    if not any(file.startswith(_GRAPH_FILE) for file, _ in origin.calls()):
        return origin
    frames: Frames = []
    for frame in origin.to_dicts():
        file = frame.get("filename", "")
        if file in lines_of_graphs:
            frames += _split(lines_of_graphs[file], _TRACES, min)[1]
        elif not file.startswith(_GRAPH_FILE):
            frames.append(frame)
    return Origin.from_frames(frames)


def is_compiled(origin: Origin) -> bool:
    return bool(_depths_of(_ENTERS_COMPILED_CODE, origin))


def _is_in_a_graph(origin: Origin) -> bool:
    inside = origin.calls()[: max(_depths_of(_ENTERS_COMPILED_CODE, origin))]
    return any(part in file for file, _ in inside for part in _RUNS_A_GRAPH)


def _is_rewritten(frame: dict[str, Any]) -> bool:
    return frame.get("source") is None or frame["name"].startswith("torch_dynamo_resume_in")


def _depths_of(function: tuple[str, str], origin: Origin) -> list[int]:
    return [
        depth
        for depth, (file, name) in enumerate(origin.calls())
        if name == function[1] and file.endswith(function[0]) and owner_of(file) == "engine"
    ]


def _split(
    origin: Origin, function: tuple[str, str], choose: Callable[[list[int]], int]
) -> tuple[Frames, Frames]:
    """The frames shown outside one call of an engine's function, and those inside it."""
    frames = origin.to_dicts()
    cut = len(frames)
    for call in origin.calls()[: choose(_depths_of(function, origin) or [0])]:
        if cut and call == (frames[cut - 1].get("filename"), frames[cut - 1].get("name")):
            cut -= 1
    return frames[:cut], frames[cut:]
