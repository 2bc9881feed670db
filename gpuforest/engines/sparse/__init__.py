"""What both engines do with a table of mostly zeros."""
