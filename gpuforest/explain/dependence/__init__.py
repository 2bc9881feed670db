"""Partial dependence: how predictions follow one or two columns."""
