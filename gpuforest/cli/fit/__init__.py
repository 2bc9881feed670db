"""`gpuforest fit`."""
