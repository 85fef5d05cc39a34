"""Where things go in the style `maps`: slabs to scale, on a grid, with arrows between its cells."""
