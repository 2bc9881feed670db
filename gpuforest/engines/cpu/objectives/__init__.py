"""What a row adds to a histogram, how a cut is scored, and what a leaf holds."""
