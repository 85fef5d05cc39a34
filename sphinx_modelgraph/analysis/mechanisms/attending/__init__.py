"""The parts of reading attention: its core, the paths to Q, K and V, and its mask."""
