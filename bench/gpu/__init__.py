"""The GPU check, and tools for tuning the kernels."""
