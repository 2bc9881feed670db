"""Survival forests: events and times, the hazards of the leaves, and scoring by concordance."""
