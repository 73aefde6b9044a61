"""Speed against the fastest non-robust solvers. Run `python -m benchmarks --help`."""
