"""Ranking a table on the CPU."""
