"""Growing trees on the CPU."""
