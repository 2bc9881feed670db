"""The way back: from the floats of a Table to cells in the user's own kind of table."""
