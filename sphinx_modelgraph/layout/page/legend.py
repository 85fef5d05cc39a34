"""A legend: coloured squares, each with the words that say what its colour stands for."""

from collections.abc import Sequence

from sphinx_modelgraph.layout.scene import Point, Polygon, Text
from sphinx_modelgraph.layout.text.cards import span
from sphinx_modelgraph.layout.text.headings import set_lines, widest, wrap
from sphinx_modelgraph.view.figure import Name
from sphinx_modelgraph.view.wording.legend import DASHED

_SWATCH, _BESIDE, _BETWEEN = 12, 6, 22


def set_legend(
    entries: Sequence[tuple[str, Sequence[Name]]], room: float, corner: Point
) -> tuple[tuple[Polygon, ...], tuple[Text, ...]]:
    """The swatches and their words, in lines of at most `room` that start at `corner`."""
    swatches, texts, (x, y) = [], list[Text](), corner
    for role, names in entries:
        spans = [
            span(", " * bool(n) + name.text, "plain", name.symbol) for n, name in enumerate(names)
        ]
        lines = wrap(spans, room - _SWATCH - _BESIDE)
        if x > corner.x and x + _SWATCH + _BESIDE + widest(lines) > room:
            x, y = corner.x, max(text.rect.bottom for text in texts) + 4
        corners = (0, 0), (_SWATCH, 0), (_SWATCH, _SWATCH), (0, _SWATCH)
        points = tuple(Point(x + dx, y + 2 + dy) for dx, dy in corners)
        swatches.append(
            Polygon(points, "body", "dashed") if role == DASHED else Polygon(points, role)
        )
        texts += set_lines(lines, x + _SWATCH + _BESIDE, y)
        x += _SWATCH + _BESIDE + widest(lines) + _BETWEEN
    return tuple(swatches), tuple(texts)
