"""Where everything goes: the view that fits the page, and its coordinates as a Scene."""
