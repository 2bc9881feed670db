"""The fitted model: its arrays, its copies on each device, and logic on whole trees."""
