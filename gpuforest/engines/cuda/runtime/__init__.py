"""Compiling and launching kernels, and moving arrays to the device."""
