"""The one way from a Graph and its view options to a page's drawing or a file, for every front."""

from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.draw.describe import describe
from sphinx_modelgraph.draw.dot import figure_digraph
from sphinx_modelgraph.draw.drawing import Drawing
from sphinx_modelgraph.draw.drawio import drawio_file
from sphinx_modelgraph.draw.markup import page_html
from sphinx_modelgraph.draw.panel_pictures import draw_figure
from sphinx_modelgraph.draw.pictures import PICTURE_FORMATS, picture, pinned_digraph
from sphinx_modelgraph.draw.tikz import tikz_picture
from sphinx_modelgraph.engine import Digraph
from sphinx_modelgraph.garbage import no_full_collection
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.layout.fitting.diff_figure import diff_figure
from sphinx_modelgraph.layout.fitting.fitter import Fitter
from sphinx_modelgraph.layout.fitting.insides import add_block_insides
from sphinx_modelgraph.layout.fitting.smallest_size import SizeError
from sphinx_modelgraph.layout.maps.fitting import maps_scene
from sphinx_modelgraph.layout.page.assembly import page_of
from sphinx_modelgraph.layout.page.sheet import on_sheet, room_of
from sphinx_modelgraph.layout.scene import Scene
from sphinx_modelgraph.request import Size, ViewOptions
from sphinx_modelgraph.request.css_colours import GRAY
from sphinx_modelgraph.view import Figure
from sphinx_modelgraph.view.context import ViewContext

_EDITABLE = {"tex": tikz_picture, "drawio": drawio_file}
FIGURE_FORMATS = (*PICTURE_FORMATS, "dot", "html", *_EDITABLE)
# In points, the height of a page's text less a caption.
_PAGE_HEIGHT = 560
# Drawing makes many small objects and no tensors, so its garbage can wait.
_BATCH = 1_000_000


class FigureFile(NamedTuple):
    """The content of a file, the same in words, and what the author should know."""

    data: bytes
    description: str
    warnings: tuple[str, ...]


def arrange(
    graph: Graph, view: ViewOptions, *, old: Graph | None = None, insides: bool = False
) -> tuple[Figure, Scene]:
    """What to say about `graph`, or about its changes since `old`, and where.

    Only with `insides` are there panels that a reader must open.
    """
    if view.size and view.size.is_offer:
        return _in_offered_room(graph, view, view.size, old)
    if view.size and not view.size.height:
        # A figure that is given only a width keeps to the height of a page if it can.
        page = view.size._replace(height=_PAGE_HEIGHT)
        with suppress(SizeError):
            tried = replace(view, size=page._replace(is_offer=True))
            figure, scene = _arranged(graph, tried, old, insides)
            return figure, on_sheet(scene, page)
    figure, scene = _arranged(graph, view, old, insides)
    return figure, on_sheet(scene, view.size) if view.size else scene


def _in_offered_room(
    graph: Graph, view: ViewOptions, size: Size, old: Graph | None
) -> tuple[Figure, Scene]:
    """The figure of a web page if that fits, or else one made for the room, or else one shrunk."""
    figure, scene = _arranged(graph, replace(view, size=None), old, insides=False)
    room = room_of(size)
    if scene.width > room.width or scene.height > room.height:
        with suppress(SizeError):
            figure, scene = _arranged(graph, view, old, insides=False)
    return figure, on_sheet(scene, size)


def _arranged(
    graph: Graph, view: ViewOptions, old: Graph | None, insides: bool
) -> tuple[Figure, Scene]:
    if view.style == "maps" and not old:
        figure, scene = maps_scene(graph, view)
    elif old:
        figure = diff_figure(old, graph, view)
        scene = page_of(figure)
    else:
        figure = build_figure(graph, view, insides=insides)
        return figure, page_of(figure)
    if insides:
        context = ViewContext(graph, replace(view, style="boxes", size=None, depth=None))
        figure = add_block_insides(figure, Fitter(context))
    return figure, scene


@no_full_collection(_BATCH)
def make_drawing(
    graph: Graph, view: ViewOptions, *, old: Graph | None = None, dot: str = ""
) -> Drawing:
    """The figure for the viewer. `dot` names a system program to use for Graphviz."""
    figure, scene = arrange(graph, view, old=old, insides=True)
    return replace(draw_figure(figure, scene, graph, dot), is_gray=view.colors == GRAY)


@no_full_collection(_BATCH)
def make_digraph(
    graph: Graph, view: ViewOptions, *, old: Graph | None = None
) -> tuple[Figure, Digraph]:
    """The figure, and a graph of it that Graphviz lays out, so that a caller can add to it.

    Graphviz cannot lay out slabs, so maps keep their places.
    """
    figure, scene = arrange(graph, view, old=old)
    if view.style == "maps" and not old:
        return figure, pinned_digraph(scene, _theme(view))
    return figure, figure_digraph(figure, _theme(view))


@no_full_collection(_BATCH)
def make_file(
    graph: Graph, view: ViewOptions, format: str, *, old: Graph | None = None, dot: str = ""
) -> FigureFile:
    """The figure in one of `FIGURE_FORMATS`."""
    if format == "html":
        drawing = make_drawing(graph, view, old=old, dot=dot)
        return FigureFile(page_html(drawing).encode(), drawing.description, drawing.warnings)
    if format == "dot":
        figure, digraph = make_digraph(graph, view, old=old)
        data = digraph.source.encode()
    else:
        figure, scene = arrange(graph, view, old=old)
        if format in _EDITABLE:
            data = _EDITABLE[format](figure, scene, _theme(view)).encode()
        else:
            data = picture(figure, scene, format, _theme(view), dot)
    return FigureFile(data, describe(figure), figure.warnings)


def _theme(view: ViewOptions) -> str:
    """The palette of a file. One in grey is for print, and so never follows its reader's theme."""
    if view.colors != GRAY:
        return view.theme
    return "dark-gray" if view.theme == "dark" else "light-gray"
