"""Where each line of a mark's text stands, for the writers that set text themselves."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from sphinx_modelgraph.draw.marks import Mark
from sphinx_modelgraph.layout.text.cards import PADDING, Span, width_of

#: From the middle of a line of text down to its baseline.
BASELINE = 4.4


class PlacedSpans(NamedTuple):
    """Spans on one baseline, whose start, middle or end is at `x`."""

    spans: Sequence[Span]
    x: float
    baseline: float
    anchor: Literal["start", "middle", "end"] = "start"

    @property
    def left(self) -> float:
        """Where the first span starts."""
        return self.x - width_of(self.spans) * {"start": 0, "middle": 0.5, "end": 1}[self.anchor]


def placed_spans(mark: Mark) -> Iterator[PlacedSpans]:
    """The text of `mark`, in the coordinates of the page."""
    left, top = mark.origin.x + mark.rect.x, mark.origin.y + mark.rect.y
    top += (mark.rect.height - sum(line.height for line in mark.lines)) / 2
    for line in mark.lines:
        baseline, top = top + line.height / 2 + BASELINE, top + line.height
        if line.right is None:
            yield PlacedSpans(line.left, left + mark.rect.width / 2, baseline, "middle")
        else:
            yield PlacedSpans(line.left, left + PADDING, baseline)
            yield PlacedSpans(line.right, left + mark.rect.width - PADDING, baseline, "end")
    for text in mark.texts:
        middle = mark.origin.y + text.rect.y + text.rect.height / 2
        yield PlacedSpans(text.spans, mark.origin.x + text.rect.x, middle + BASELINE)
