"""Growing trees on the GPU."""
