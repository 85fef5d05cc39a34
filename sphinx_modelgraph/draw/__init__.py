"""A Scene as DOT with HTML-table labels, as pictures, and in the viewer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sphinx_modelgraph.draw.drawing import Drawing
from sphinx_modelgraph.draw.equation_text import EQUATION_FORMATS, format_equations
from sphinx_modelgraph.draw.markup import figure_html, viewer_html
from sphinx_modelgraph.draw.text_table import TABLE_FORMATS, format_table

if TYPE_CHECKING:
    from sphinx_modelgraph.draw.outputs import (
        FIGURE_FORMATS,
        arrange,
        make_digraph,
        make_drawing,
        make_file,
    )

__all__ = [
    "EQUATION_FORMATS",
    "FIGURE_FORMATS",
    "TABLE_FORMATS",
    "Drawing",
    "arrange",
    "figure_html",
    "format_equations",
    "format_table",
    "make_digraph",
    "make_drawing",
    "make_file",
    "viewer_html",
]


def __getattr__(name: str) -> Any:
    # The Sphinx process only writes finished drawings, and so needs neither layout nor NumPy.
    if name in __all__:
        return getattr(import_module(f"{__name__}.outputs"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
