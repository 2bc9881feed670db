"""Balanced forests: how many rows each tree draws of each class."""
