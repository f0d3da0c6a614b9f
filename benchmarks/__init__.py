"""Measurements of AFSS beside its peers. See docs/benchmarks.md."""
