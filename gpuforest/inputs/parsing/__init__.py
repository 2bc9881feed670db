"""How text becomes numbers, dates and durations."""
