"""Measuring what a run costs and what it loses. `afss bench` and `benchmarks/` share it."""
