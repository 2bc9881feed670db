"""The CUDA engine. Importing any module here needs CuPy, but not yet a GPU."""
