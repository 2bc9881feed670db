"""Predicting on the CPU."""
