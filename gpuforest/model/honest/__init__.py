"""Honest forests: their leaves hold moments of rows that did not choose the splits."""
