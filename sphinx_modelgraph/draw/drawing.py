"""A figure after layout: plain data, from which a page is made without Graphviz."""

from functools import partial

from msgspec import Struct

from sphinx_modelgraph.draw.describe import describe
from sphinx_modelgraph.draw.svg import measure, panel_svg
from sphinx_modelgraph.graph import Graph, Symbol
from sphinx_modelgraph.layout.extent import least_width
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view import Figure
from sphinx_modelgraph.view.wording.text import printable


class DrawnPanel(Struct, frozen=True):
    """`svg` is the content of the panel's `svg` element, with its links left open."""

    title: str
    symbol: str
    subtitle: str
    tag: str
    notes: tuple[str, ...]
    #: The room that its title and notes need.
    least_width: int
    svg: str
    width: int
    height: int


class Drawing(Struct, frozen=True):
    """The first `shown` panels are seen at once. `symbols` are what its boxes can link to."""

    panels: tuple[DrawnPanel, ...]
    shown: int
    notes: tuple[str, ...]
    description: str
    symbols: dict[str, Symbol]
    warnings: tuple[str, ...]


def make_figure(graph: Graph, view: ViewOptions, *, insides: bool = True, dot: str = "") -> Figure:
    """The figure of `graph`, fitted to the page by the sizes that Graphviz really gives."""
    return build_figure(graph, view, insides=insides, measure=partial(measure, dot=dot))


def draw_figure(figure: Figure, dot: str = "") -> Drawing:
    """Lay out every panel, with the system program `dot` if one is named."""
    panels = tuple(
        DrawnPanel(
            printable(panel.title.text),
            panel.title.symbol,
            printable(panel.subtitle),
            panel.tag,
            tuple(map(printable, panel.notes)),
            least_width(panel),
            *panel_svg(panel, dot),
        )
        for panel in figure.panels
    )
    notes = tuple(map(printable, figure.notes))
    return Drawing(panels, figure.shown, notes, describe(figure), figure.symbols, figure.warnings)
