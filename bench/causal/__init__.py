"""Causal forests and confidence intervals, against grf, econml and forestci."""
