"""A figure after layout: plain data, from which a page is made without Graphviz."""

from msgspec import Struct

from sphinx_modelgraph.draw.describe import describe
from sphinx_modelgraph.draw.svg import panel_svg
from sphinx_modelgraph.graph import Symbol
from sphinx_modelgraph.layout.scene import Scene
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


def draw_figure(figure: Figure, scene: Scene, dot: str = "") -> Drawing:
    """Draw every panel, with the system program `dot` if one is named."""
    panels = tuple(
        DrawnPanel(
            printable(panel.title.text),
            panel.title.symbol,
            printable(panel.subtitle),
            panel.tag,
            (),
            0,
            panel_svg(placed, dot, ["\n".join(box.tooltip) for box in panel.boxes]),
            int(placed.width),
            int(placed.height),
        )
        for panel, placed in zip(figure.panels, scene.panels, strict=True)
    )
    notes = tuple(map(printable, figure.notes))
    return Drawing(panels, figure.shown, notes, describe(figure), figure.symbols, figure.warnings)
