"""A page as the things that an editor knows: named shapes, and links from one shape to another."""

from typing import NamedTuple

from sphinx_modelgraph.draw.element_names import element_names
from sphinx_modelgraph.draw.marks import Mark, Paint, Patch, page_marks
from sphinx_modelgraph.layout.arrangements.diagram import moved_text
from sphinx_modelgraph.layout.scene import Point, Rect, Scene, Text
from sphinx_modelgraph.layout.text.cards import Line
from sphinx_modelgraph.view import Figure


class Shape(NamedTuple):
    """A box, a frame, a panel or the page itself. All coordinates are those of the page."""

    name: str
    #: "node" for a box, "cluster" for what holds boxes, and "" for a decoration with no outline.
    kind: str
    rect: Rect
    #: Its outline, and the radius of that outline's corners.
    paint: Paint
    radius: float
    #: The other patches: those drawn before the outline, and the coloured rows drawn after it.
    behind: tuple[Patch, ...]
    inside: tuple[Patch, ...]
    lines: tuple[Line, ...]
    texts: tuple[Text, ...]

    @property
    def is_circle(self) -> bool:
        return self.rect.width == self.rect.height <= 2 * self.radius + 0.1


class Connector(NamedTuple):
    """An arrow, whose `points` are its start, its corners and its tip."""

    source: Shape
    target: Shape
    points: tuple[Point, ...]
    paint: Paint
    label: Text | None


def editable_page(figure: Figure, scene: Scene) -> tuple[list[Shape], list[Connector]]:
    """The shapes from back to front, and the links between them."""
    names, marks = element_names(figure), page_marks(scene)
    shapes = {m.id: _shape(m, names.get(m.id, f"mg-{m.id}")) for m in marks if not m.shaft}
    for id in [id for id in shapes if id.endswith("title")]:
        # A page keeps a frame's title apart, to draw it over a band. Here it belongs to its frame.
        title, frame = shapes.pop(id), id.removesuffix("title")
        shapes[frame] = shapes[frame]._replace(texts=title.texts)
    corners = {
        (f"p{page}b{route.source}", route.points[-1]): route.points
        for page, panel in enumerate(scene.panels)
        for route in panel.routes
    }
    links = [
        Connector(
            shapes[shaft.source],
            shapes[shaft.target],
            _moved(corners[shaft.source, shaft.tip], mark.origin),
            shaft.paint,
            next((moved_text(text, *mark.origin) for text in mark.texts), None),
        )
        for mark in marks
        if (shaft := mark.shaft)
    ]
    return list(shapes.values()), links


def radius_of(patch: Patch) -> float:
    """The radius at the top of a rounded rectangle, whose outline starts where that corner ends."""
    return patch.points[0].x - Rect.around(patch.points).x


def _shape(mark: Mark, name: str) -> Shape:
    patches = [patch.moved(mark.origin) for patch in mark.patches]
    texts = tuple(moved_text(text, *mark.origin) for text in mark.texts)
    kind, rect = mark.kind, mark.rect.moved(*mark.origin)
    if mark.id.endswith("panel") and patches and patches[0].is_curve:
        kind, rect = "cluster", Rect.around(patches[0].points)
    for number, patch in enumerate(patches):
        gaps = (abs(a - b) for a, b in zip(Rect.around(patch.points), rect, strict=True))
        if kind and patch.is_curve and max(gaps) < 0.1:
            behind, inside = tuple(patches[:number]), tuple(patches[number + 1 :])
            # A ring around a letter is left to the text, whose font an editor may change.
            inside = tuple(each for each in inside if not each.paint.stroke)
            outline = patch.paint, radius_of(patch)
            return Shape(name, kind, rect, *outline, behind, inside, mark.lines, texts)
    return Shape(name, kind, rect, Paint(), 0, tuple(patches), (), mark.lines, texts)


def _moved(points: tuple[Point, ...], by: Point) -> tuple[Point, ...]:
    return tuple(Point(x + by.x, y + by.y) for x, y in points)
