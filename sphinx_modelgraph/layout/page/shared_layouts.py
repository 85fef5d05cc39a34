"""Lays out panels that differ only in their words once, with boxes wide enough for them all."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from sphinx_modelgraph.layout.page.panels import place_panel
from sphinx_modelgraph.layout.scene import PlacedPanel
from sphinx_modelgraph.layout.text.cards import Span, card_of
from sphinx_modelgraph.typeset import Typeset
from sphinx_modelgraph.view.figure import Panel


class SharedLayout(NamedTuple):
    """`placed` has the words of the first of the `panels`, which are given by index."""

    placed: PlacedPanel
    panels: list[int]


def share_layouts(panels: Sequence[Panel]) -> list[SharedLayout]:
    """The fewest layouts that show all of `panels`."""
    alike: dict[Hashable, list[int]] = {}
    for number, panel in enumerate(panels):
        alike.setdefault(_wordless(panel), []).append(number)
    layouts = []
    for numbers in alike.values():
        first = panels[numbers[0]]
        boxes = zip(*(panels[number].boxes for number in numbers), strict=True)
        widths = tuple(max(card_of(box, first.style).width for box in same) for same in boxes)
        layouts.append(SharedLayout(place_panel(first, least_widths=widths), numbers))
    return layouts


def _look(span: Span) -> Hashable:
    """A span without its words. Mathematics has an element for each run, so it stays."""
    return span if isinstance(span.text, Typeset) else (span[1:], not span.text)


def _wordless(panel: Panel) -> Hashable:
    """All that the picture of `panel` depends on, but for the words in its boxes."""
    sizes = sorted({box.resolution for box in panel.boxes})
    boxes = []
    for box in panel.boxes:
        card = card_of(box, panel.style)
        lines = tuple(
            (row, line.height, line.fill, line.right is None, side, _look(span))
            for row, line in enumerate(card.lines)
            for side, spans in enumerate((line.left, line.right or ()))
            for span in spans
        )
        look = box.form, box.family, box.emphasis, box.is_alarming, card.width == card.height
        # A letter's circle is drawn where its text stands, which depends on the other words.
        letters = card.lines if box.gives or box.takes else ()
        boxes.append(
            (
                look,
                box.is_frozen,
                box.is_at_side,
                letters,
                lines,
                box.frame,
                box.note,
                sizes.index(box.resolution),
            )
        )
    frames = tuple(frame._replace(id="") for frame in panel.frames)
    return panel.title, panel.notes, panel.direction, panel.arrows, frames, tuple(boxes)
