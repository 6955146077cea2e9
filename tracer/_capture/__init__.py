"""Snapshots of the stack, and where each op keeps its own."""
