"""The benchmarks. docs/performance.md has their methods.

python -m perf.budgets   instruction counts, on which CI fails; the workloads are in ops/
python -m perf.capture   capture() beside JAX, on pyperf; the stacks are in stacks.py
python -m perf.times     wall times; the workloads are in ops/, programs.py and fused.py
"""
