"""Ways to place the boxes and arrows of one panel: the spine, the U and parallel streams."""
