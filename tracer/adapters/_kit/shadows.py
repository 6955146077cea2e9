"""For a child process that gets the program's `sys.path` only after its trace has started."""

from ..._shadows import give_way as give_way
