"""A second way to read and move the rows of a node: by the stored cells of a sparse table."""
