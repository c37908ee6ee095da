"""Benchmarks of paw beside other personal agent daemons. See ``python -m bench --help``."""
