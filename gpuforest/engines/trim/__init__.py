"""Cutting back and clipping finished trees, on either engine."""
