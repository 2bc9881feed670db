"""Predicting on the GPU."""
