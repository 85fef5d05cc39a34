"""A Scene: a figure with coordinates, as plain data. Every file format shows the same Scene.

Lengths are CSS pixels. The origin is the top left corner of a panel, or of the page, and y grows
downwards. A `role` names a colour of the palette, such as "conv" or "border".
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from msgspec import Struct

from sphinx_modelgraph.layout.text.cards import Line, Span
from sphinx_modelgraph.request import Size
from sphinx_modelgraph.view.figure import Emphasis

#: The width of a docs column.
COLUMN = 750
#: A page may shrink by this much, which takes its smallest text from 12 px to just over 11.
SHRINK = 0.925
#: The widest page that the column holds.
WIDEST = int(COLUMN / SHRINK)
#: The tallest page. With the viewer's toolbar and its last line, this makes 1,400 px.
TALLEST = 1320
POINTS_PER_PIXEL = 0.75


class Point(NamedTuple):
    x: float
    y: float


class Rect(NamedTuple):
    """A rectangle, by its top left corner and its size."""

    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def centre(self) -> Point:
        return Point(self.x + self.width / 2, self.y + self.height / 2)

    @classmethod
    def around(cls, points: Sequence[Point]) -> "Rect":
        """The smallest rectangle that holds `points`."""
        xs, ys = zip(*points, strict=True)
        return cls(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))

    def overlaps(self, other: "Rect") -> bool:
        """Whether the two share more than a border. Either may be a line."""
        is_across = self.x < other.right and other.x < self.right
        return is_across and self.y < other.bottom and other.y < self.bottom

    def holds(self, other: "Rect") -> bool:
        """Whether all of `other` is inside."""
        is_across = self.x <= other.x and other.right <= self.right
        return is_across and self.y <= other.y and other.bottom <= self.bottom

    def moved(self, dx: float, dy: float) -> "Rect":
        """The same rectangle somewhere else."""
        return Rect(self.x + dx, self.y + dy, self.width, self.height)


class Text(Struct, frozen=True):
    """One line of text outside any box. It starts at the left of `rect`, centred in its height."""

    spans: tuple[Span, ...]
    rect: Rect


class Polygon(Struct, frozen=True):
    """A free shape: a face of a slab, a legend's swatch, or the band that ties a box to a panel."""

    points: tuple[Point, ...]
    role: str
    #: "light" and "dark" shade the role's colour for a slab's faces. "wash" is faint and "ribbon"
    #: is in full colour, both without an outline.
    shade: Literal["", "light", "dark", "wash", "ribbon", "dashed"] = ""


class PlacedBox(Struct, frozen=True):
    """A box of the Figure. Its `lines` fill `rect` from the top, each with its own height."""

    id: str
    #: "slabs" has no outline of its own: it is its `polygons` and `texts`, all within `rect`.
    #: "words" has none either, and is only its lines.
    shape: Literal["card", "entry", "pill", "circle", "slabs", "words"]
    rect: Rect
    role: str
    lines: tuple[Line, ...] = ()
    border: str = "border"
    emphasis: Emphasis = ""
    polygons: tuple[Polygon, ...] = ()
    texts: tuple[Text, ...] = ()
    is_dashed: bool = False


class PlacedFrame(Struct, frozen=True):
    """A frame of the Figure. `pile` holds the outlines that show behind it, the furthest first."""

    id: str
    rect: Rect
    texts: tuple[Text, ...] = ()
    pile: tuple[Rect, ...] = ()
    emphasis: Emphasis = ""


class Route(Struct, frozen=True):
    """The way of an arrow from the border of one box to that of another, both given by index.

    `points` are the corners of a line, which are rounded when it is drawn.
    The last point is the arrow's tip.
    """

    source: int
    target: int
    points: tuple[Point, ...]
    kind: Literal["tensor", "value", "loop"] = "tensor"
    label: Text | None = None
    emphasis: Emphasis = ""

    def stretches(self) -> list[Rect]:
        """The room of each straight stretch."""
        return [Rect.around(ends) for ends in pairwise(self.points)]


class PlacedPanel(Struct, frozen=True):
    """One panel with its heading and notes. `boxes` and `frames` are in the Panel's order."""

    width: float
    height: float
    boxes: tuple[PlacedBox, ...]
    routes: tuple[Route, ...]
    frames: tuple[PlacedFrame, ...] = ()
    #: The heading, the notes, text beside boxes and a legend's words.
    texts: tuple[Text, ...] = ()
    polygons: tuple[Polygon, ...] = ()
    #: The role of the line around the panel, or "" for none.
    border: str = ""
    #: Which arrangement placed the boxes, such as "spine", "levels" or "strips".
    arrangement: str = ""


class Room(NamedTuple):
    """The most that a panel or a page may measure."""

    width: float
    height: float

    def holds(self, panel: PlacedPanel) -> bool:
        return panel.width <= self.width and panel.height <= self.height


DOCS_ROOM = Room(WIDEST, TALLEST)


class Scene(Struct, frozen=True):
    """Every panel of a Figure, in its order, and the page that holds those shown at first."""

    width: float
    height: float
    panels: tuple[PlacedPanel, ...]
    #: The top left corner on the page of each panel that is shown at first.
    places: tuple[Point, ...]
    #: Bands from a box to the panel of its inside, and a legend's swatches. They lie at the back.
    ties: tuple[Polygon, ...] = ()
    #: The notes on the figure as a whole, and the words of its legend.
    texts: tuple[Text, ...] = ()
    room: Room = DOCS_ROOM
    #: The sheet that the page fills from side to side, once it has been set on one.
    size: Size | None = None
    is_transparent: bool = False

    @property
    def scale(self) -> float:
        """The factor at which to show the page: below 1 where that makes it fit the column."""
        if self.size:
            return self.size.width / POINTS_PER_PIXEL / self.width
        return COLUMN / self.width if COLUMN < self.width <= WIDEST else 1

    @property
    def fits(self) -> bool:
        """Whether the page fits its room, which for a docs column is at its `scale`."""
        if self.room != DOCS_ROOM:
            return self.width <= self.room.width and self.height <= self.room.height
        return self.width <= WIDEST and self.height * self.scale <= TALLEST
