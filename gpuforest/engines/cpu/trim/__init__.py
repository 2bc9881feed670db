"""Sweeps over finished trees, and growth under a limit on the leaves."""
