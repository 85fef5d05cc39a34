"""Where everything goes: the view that fits the page, and its coordinates as a Scene."""

from sphinx_modelgraph.layout.page.assembly import arrange_page, make_scene, page_of
from sphinx_modelgraph.layout.page.panels import place_panel

__all__ = ["arrange_page", "make_scene", "page_of", "place_panel"]
