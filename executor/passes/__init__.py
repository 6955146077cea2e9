"""Lowers a graph to a program, and rewrites it.

No pass changes a value, which op fails first, or that op's origin.
"""
