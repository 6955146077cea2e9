"""`python -m tracer`, and the `op-tracer` command."""

from ._shadows import tracers_imports

with tracers_imports():
    from ._start.cli import main as main

if __name__ == "__main__":
    main()
