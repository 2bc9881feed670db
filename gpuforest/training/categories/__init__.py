"""Columns of many categories, which each tree puts in orders of its own and splits as numbers.

docs/algorithm.md gives the method. All of it serves both engines.
"""
