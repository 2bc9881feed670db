"""The command line, Dask and the rest of the Python API on the CPU, beside the usual way."""
