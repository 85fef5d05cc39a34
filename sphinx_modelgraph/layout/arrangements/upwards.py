"""Turns a diagram that flows down into one that flows up, with its text still upright."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from sphinx_modelgraph.layout.arrangements.diagram import Diagram, moved_text
from sphinx_modelgraph.layout.scene import Point, Rect, Text


def upwards(diagram: Diagram) -> Diagram:
    """The mirror image. A frame's title stays where the flow enters, which is now its foot."""
    routes = (
        replace(
            route,
            points=tuple(Point(x, -y) for x, y in route.points),
            label=route.label and _mirrored_texts([route.label])[0],
        )
        for route in diagram.routes
    )
    frames = (
        replace(
            frame,
            rect=_mirrored(frame.rect),
            texts=_mirrored_texts(frame.texts),
            pile=tuple(map(_mirrored, frame.pile)),
        )
        for frame in diagram.frames
    )
    boxes = tuple(map(_mirrored, diagram.boxes))
    texts = _mirrored_texts(diagram.texts)
    return Diagram(diagram.arrangement, boxes, tuple(routes), tuple(frames), texts)


def _mirrored(rect: Rect) -> Rect:
    return rect._replace(y=-rect.bottom)


def _mirrored_texts(texts: Sequence[Text]) -> tuple[Text, ...]:
    """Lines that stand directly below one another move together, and so keep their order."""
    paragraphs = [[text] for text in texts[:1]]
    for above, text in pairwise(texts):
        if (text.rect.x, text.rect.y) != (above.rect.x, above.rect.bottom):
            paragraphs.append([])
        paragraphs[-1].append(text)
    return tuple(
        moved_text(line, 0, -lines[0].rect.y - lines[-1].rect.bottom)
        for lines in paragraphs
        for line in lines
    )
