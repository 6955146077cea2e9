"""A hunt for wrong lines: `python -m tests.adapters.polars.hunt [PROGRAMS [FIRST_SEED]] [--rerun]`."""
