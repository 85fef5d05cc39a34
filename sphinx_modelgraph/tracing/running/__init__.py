"""Running one operation, with or without its data."""
