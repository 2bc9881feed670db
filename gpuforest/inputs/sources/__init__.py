"""One reader for each kind of X."""
