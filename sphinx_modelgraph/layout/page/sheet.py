"""The sheet that a figure with a `size` is set on: the room that it gives, and the scale.

Layout always works with text that is 12 units high. A size of 85 mm with text of 7 pt is thus a
room of 413 units, and the finished page is shown at 7/12 pt to a unit, or larger if it has room.
"""

from math import ceil, floor, inf

from msgspec.structs import replace

from sphinx_modelgraph.layout.arrangements.diagram import moved_text
from sphinx_modelgraph.layout.scene import DOCS_ROOM, Point, Room, Scene
from sphinx_modelgraph.request import Size

_TEXT_UNITS = 12
# In points: text in a figure should be no larger than that around it.
_LARGEST_TEXT, _LARGEST_ON_SLIDES = 9, 18


def room_of(size: Size | None) -> Room:
    """The most that a page may measure. Without a size, it is that of a docs column."""
    if size is None:
        return DOCS_ROOM
    width = floor(size.width / size.text * _TEXT_UNITS + 1e-6)
    return Room(width, floor(width * size.height / size.width) if size.height else inf)


def text_size(size: Size, width: float, height: float) -> float:
    """The size in points of the smallest text, when a page of these measures fills the sheet."""
    largest = _LARGEST_ON_SLIDES if size.is_slide else _LARGEST_TEXT
    zoom = min(size.width / width, (size.height or inf) / height)
    return min(largest, zoom * _TEXT_UNITS)


def on_sheet(scene: Scene, size: Size) -> Scene:
    """The page in the middle of a sheet that has exactly the width of `size`."""
    width, height = ceil(scene.width), ceil(scene.height)
    if size.is_offer:
        # The builder places the picture, so it gets no margins.
        natural = width * text_size(size, width, height) / _TEXT_UNITS
        return replace(scene, width=width, size=size._replace(width=natural))
    wide = ceil(size.width / text_size(size, width, height) * _TEXT_UNITS - 1e-6)
    high = floor(wide * size.height / size.width) if size.is_slide else height
    dx, dy = (wide - width) // 2, (high - height) // 2

    def moved(points: tuple[Point, ...]) -> tuple[Point, ...]:
        return tuple(Point(x + dx, y + dy) for x, y in points)

    return replace(
        scene,
        width=wide,
        height=high,
        places=moved(scene.places),
        ties=tuple(replace(tie, points=moved(tie.points)) for tie in scene.ties),
        texts=tuple(moved_text(text, dx, dy) for text in scene.texts),
        size=size,
    )
