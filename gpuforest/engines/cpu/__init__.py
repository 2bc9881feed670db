"""The CPU engine: NumPy arrays, with the hot loops compiled by Numba."""
