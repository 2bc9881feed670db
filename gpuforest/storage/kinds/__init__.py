"""The members of a file for each model that is more than one plain forest."""
