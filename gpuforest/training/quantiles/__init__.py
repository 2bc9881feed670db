"""Learning the distribution of the targets in each leaf, and calibrating intervals."""
