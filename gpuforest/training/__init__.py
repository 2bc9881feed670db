"""From parameters and data to a plan, and from a plan to a fitted model."""
