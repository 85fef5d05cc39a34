"""Figure to DOT with HTML-table labels, to pictures, and to the viewer."""

from sphinx_modelgraph.draw.dot import figure_digraph
from sphinx_modelgraph.draw.drawing import Drawing, draw_figure, make_figure
from sphinx_modelgraph.draw.markup import STATIC, figure_html, page_html, viewer_html
from sphinx_modelgraph.draw.pictures import PICTURE_FORMATS, picture
from sphinx_modelgraph.draw.text_table import TABLE_FORMATS, format_table

__all__ = [
    "PICTURE_FORMATS",
    "STATIC",
    "TABLE_FORMATS",
    "Drawing",
    "draw_figure",
    "figure_digraph",
    "figure_html",
    "format_table",
    "make_figure",
    "page_html",
    "picture",
    "viewer_html",
]
