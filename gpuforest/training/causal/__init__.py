"""Fitting honest forests, for a mean or for the effect of a treatment."""
