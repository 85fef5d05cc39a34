"""A Scene as DOT with HTML-table labels, as pictures, and in the viewer."""

from sphinx_modelgraph.draw.dot import figure_digraph
from sphinx_modelgraph.draw.drawing import Drawing, draw_figure
from sphinx_modelgraph.draw.equation_text import EQUATION_FORMATS, format_equations
from sphinx_modelgraph.draw.markup import figure_html, viewer_html
from sphinx_modelgraph.draw.outputs import (
    FIGURE_FORMATS,
    arrange,
    make_digraph,
    make_drawing,
    make_file,
)
from sphinx_modelgraph.draw.text_table import TABLE_FORMATS, format_table

__all__ = [
    "EQUATION_FORMATS",
    "FIGURE_FORMATS",
    "TABLE_FORMATS",
    "Drawing",
    "arrange",
    "draw_figure",
    "figure_digraph",
    "figure_html",
    "format_equations",
    "format_table",
    "make_digraph",
    "make_drawing",
    "make_file",
    "viewer_html",
]
