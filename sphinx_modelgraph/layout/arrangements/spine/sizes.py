"""The sizes of what a panel holds, across the flow and along it.

A panel that flows from left to right is arranged as if it flowed down, and turned at the end.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sphinx_modelgraph.layout.arrangements.network import Network
from sphinx_modelgraph.layout.scene import Point, Rect
from sphinx_modelgraph.layout.text.cards import Card
from sphinx_modelgraph.layout.text.headings import (
    LINE_HEIGHT,
    Spans,
    label_lines,
    note_lines,
    widest,
)
from sphinx_modelgraph.view.figure import Panel

#: From a line to its label, and from a box to its note.
LABEL_GAP, NOTE_GAP = 6, 7
#: Between two arrows that meet one side of a box.
SIDE_SHIFT = 11
#: By how much each outline of a pile is offset from the one before, and how many there are.
PILE_STEP, PILE_DEPTH = 4, 2


class FlowSize(NamedTuple):
    across: int
    along: int


_NO_SIZE = FlowSize(0, 0)


class Sizes:
    """The size of each box, note and label, and the lines of their text."""

    def __init__(self, panel: Panel, network: Network, cards: Sequence[Card]) -> None:
        self.is_turned = panel.direction == "LR"
        #: From a box to the next.
        is_airy = panel.style == "roomy" or (self.is_turned and not panel.is_paper)
        self.step = 18 if is_airy else 12 if panel.style == "paper-flat" else 15
        self.boxes = [self._size(card.width, card.height) for card in cards]
        self.circles = {index for index, card in enumerate(cards) if card.width == card.height}
        self.note_lines = [note_lines(box) for box in panel.boxes]
        self.label_lines = [label_lines(arrow) for arrow in network.arrows]
        self.skip_lines = [label_lines(arrow) for arrow in network.skips]
        self.notes = [self._text_size(lines) for lines in self.note_lines]
        self.labels = [self._text_size(lines) for lines in self.label_lines]
        self.piles = [PILE_STEP * PILE_DEPTH * frame.is_parallel for frame in panel.frames]

    def point(self, across: float, along: float) -> Point:
        """A place in the panel."""
        return Point(along, across) if self.is_turned else Point(across, along)

    def rect(self, across: float, along: float, size: tuple[float, float]) -> Rect:
        """A rectangle in the panel."""
        return Rect(along, across, *size[::-1]) if self.is_turned else Rect(across, along, *size)

    def _size(self, width: int, height: int) -> FlowSize:
        return FlowSize(height, width) if self.is_turned else FlowSize(width, height)

    def _text_size(self, lines: Sequence[Spans]) -> FlowSize:
        return self._size(widest(lines), LINE_HEIGHT * len(lines)) if lines else _NO_SIZE
