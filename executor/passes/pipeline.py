"""The order in which the passes run."""

from __future__ import annotations

from collections.abc import Collection

from .common_subexpressions import merge_common_subexpressions
from .constant_folding import fold_constants
from .dead_code import remove_dead_code
from .fed_numbers import adapt_fed_numbers
from .fusion import find_fusable_groups
from .inlining import inline_calls
from .program import Program, everywhere


def prepare(program: Program, *, fed_numbers: Collection[str], inline: bool, optimize: bool) -> Program:
    # First, or a live op could be merged into a dead one and be blamed on its line.
    program = remove_dead_code(program)
    program = adapt_fed_numbers(program, fed_numbers)
    if inline:
        program = inline_calls(program)
    if optimize:
        program = everywhere(fold_constants, program)
        program = everywhere(merge_common_subexpressions, program)
        program = everywhere(find_fusable_groups, remove_dead_code(program))
    return program
