"""Where the facts of workers arrives. Probes do the work, so nothing happens after the trace."""

from __future__ import annotations


def from_pool(run: int, warned: object, failures: object, outcome: object) -> object:
    return outcome


def from_cluster(client: object, event: object) -> None:
    pass
