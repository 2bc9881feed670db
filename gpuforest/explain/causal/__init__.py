"""What an honest forest says of all rows together: average effects, and importances."""
