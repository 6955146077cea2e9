"""Turning tracing on: `trace()`, its options, and the ways to start a program under it."""
