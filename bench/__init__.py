"""Benchmarks and the GPU check. From the root of the checkout: `python -m bench --help`."""
