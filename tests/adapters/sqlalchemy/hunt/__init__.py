"""Random sessions with one planted fault: python -m tests.adapters.sqlalchemy.hunt."""
