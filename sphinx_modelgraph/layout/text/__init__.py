"""Text and its size: the lines in a box, the text around boxes, and the widths of letters."""
