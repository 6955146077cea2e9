"""Workloads that are nothing but ops of one kind, each with its budget.

To add one, write a function that sets up and returns the work, and put `@budget` on it. The work must do
the same on every call, whatever the timing, and take a few milliseconds. Import its engine inside the
function, so that other workloads' processes do not load it.
"""

# Importing a module registers its workloads, so this is the order of the tables.
from . import baseline, tasks, web, database, graphs, jobs  # isort: skip
from .workload import MARGIN, WORKLOADS, Workload

__all__ = ["MARGIN", "WORKLOADS", "Workload", "baseline", "database", "graphs", "jobs", "tasks", "web"]
