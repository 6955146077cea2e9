"""The benchmark suite. `python -m perf --help` says how to run it."""
