"""What a survival forest holds beyond its trees, its curves, and how its risks are scored."""
