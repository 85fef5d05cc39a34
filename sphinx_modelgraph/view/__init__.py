"""What to say about a Graph: the boxes, arrows and words of a Figure or a Table."""

from sphinx_modelgraph.view.figure import Arrow, Box, Figure, Frame, Name, Panel

__all__ = ["Arrow", "Box", "Figure", "Frame", "Name", "Panel"]
