"""A figure after layout: plain data, from which a page is made without Graphviz."""

from typing import NamedTuple

from msgspec import Struct

from sphinx_modelgraph.graph import Symbol
from sphinx_modelgraph.layout.scene import Point, Rect
from sphinx_modelgraph.view.explore.details import FigureDetails


class PanelPicture(Struct, frozen=True):
    """The SVG of one layout, with its links left open, and where its boxes and frames are."""

    svg: str
    width: int
    height: int
    boxes: tuple[Rect, ...]
    frames: tuple[Rect, ...]


class Rewording(NamedTuple):
    """Other words for one `text` element of a box: a piece for each of its text nodes."""

    box: int
    text: int
    width: float
    pieces: tuple[str, ...]


class DrawnPanel(Struct, frozen=True):
    """A panel is one of the pictures, with its own words wherever they differ."""

    picture: int
    words: tuple[Rewording, ...] = ()


class Drawing(Struct, frozen=True):
    """The first panels are seen at once, one at each of `places`, in front of `backdrop`."""

    title: str
    pictures: tuple[PanelPicture, ...]
    panels: tuple[DrawnPanel, ...]
    places: tuple[Point, ...]
    #: The SVG of the ties and the notes.
    backdrop: str
    width: int
    height: int
    #: The size at which it is shown, where 1 is its own.
    scale: float
    details: FigureDetails
    notes: tuple[str, ...]
    description: str
    #: What its boxes and details can link to.
    symbols: dict[str, Symbol]
    warnings: tuple[str, ...]
    is_gray: bool = False
