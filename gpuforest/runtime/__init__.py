"""Threads, host memory and progress bars."""
