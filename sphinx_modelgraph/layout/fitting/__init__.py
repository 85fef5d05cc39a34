"""The search for the view that says the most and still fits a docs column."""
