"""Benchmarks. Each module but `harness` and `processes` has a `jobs()`; `make bench` runs them
all."""
