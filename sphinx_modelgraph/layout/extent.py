"""A panel's sizes before layout: those of its boxes, and a forecast of the whole."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

from sphinx_modelgraph.layout.cards import Card, card_of
from sphinx_modelgraph.layout.metrics import text_width
from sphinx_modelgraph.layout.skeleton import columns, lanes, main_path, ranks_of
from sphinx_modelgraph.view.figure import Panel

BOX_GAP = 12
CLUSTER_MARGIN = 7
CLUSTER_TITLE = 17
NOTE_SIZE = 12
_NOTE_LINE = 17
_TITLE = 30
# Graphviz keeps a passing edge this far from its neighbours.
_LANE = 2 * BOX_GAP + 2
# How far off a forecast can be, as its ratio to the room.
_SURELY_FITS, _SURELY_NOT = 0.6, 1.4


@dataclass(frozen=True)
class Extent:
    """The size of a panel on the page, with its title and notes."""

    width: float
    height: float

    def fits(self, room: "Extent") -> bool:
        """Whether it is no larger than `room`."""
        return self.width <= room.width and self.height <= room.height


def rank_gap(panel: Panel) -> int:
    """The distance from a box to the next."""
    return 20 if panel.style == "roomy" else 15


def least_width(panel: Panel) -> int:
    """The room that a panel's title and notes need, however small its picture."""
    return min(300, max(220, _title_width(panel)))


def _title_width(panel: Panel) -> int:
    return (
        ceil(text_width(panel.title.text, 13, True) + text_width(f" · {panel.subtitle}", 13)) + 32
    )


def cards_of(panel: Panel) -> list[Card]:
    """The card of each box. Those of one column have one width, so that they line up."""
    cards = [card_of(box, panel.style) for box in panel.boxes]
    for column in columns(panel) if panel.direction == "TB" else ():
        indices = [index for index in column if panel.boxes[index].form == "card"]
        width = max((cards[index].width for index in indices), default=0)
        for index in indices:
            cards[index] = Card(cards[index].lines, width, cards[index].height)
    return cards


class Ruler:
    """Tells the size of panels: by forecast, and by `measure` where branches make that unsure."""

    def __init__(self, measure: Callable[[Panel], Extent] | None = None) -> None:
        self._measure = measure

    def size(self, panel: Panel, room: Extent, exact: bool = False) -> Extent:
        """The size of `panel` with its title and notes, good enough to compare with `room`.

        An `exact` size holds however small the panel is.
        """
        picture, is_sure = _forecast(panel)
        ratio = max(picture.width / room.width, picture.height / room.height)
        if (
            self._measure
            and not is_sure
            and (exact or ratio > _SURELY_FITS)
            and ratio < _SURELY_NOT
        ):
            picture = self._measure(panel)
        width = max(picture.width, least_width(panel))
        title = _TITLE + _NOTE_LINE * (_title_width(panel) > width)
        return Extent(width, picture.height + title + notes_height(panel.notes, width))


def _forecast(panel: Panel) -> tuple[Extent, bool]:
    """About how large Graphviz will draw the picture, and whether it is a near-plain chain."""
    if not panel.boxes:
        return Extent(0, 0), True
    sizes = [(card.width, card.height) for card in cards_of(panel)]
    if panel.direction == "LR":
        sizes = [(height, width) for width, height in sizes]
    ranks = ranks_of(panel)
    count = max(ranks) + 1
    main = set(main_path(panel))
    tallest, middle, beside = [0.0] * count, [0.0] * count, [0.0] * count
    for index, (width, height) in enumerate(sizes):
        rank = ranks[index]
        tallest[rank] = max(tallest[rank], height)
        if index in main:
            middle[rank] = width
        else:
            beside[rank] += width + BOX_GAP
    for arrow in lanes(panel):
        low, high = sorted((ranks[arrow.source], ranks[arrow.target]))
        for rank in range(low + 1, high):
            beside[rank] += _LANE
    # The main path is straight, so each side is as wide as its widest rank.
    reach = max(middle[rank] / 2 + beside[rank] for rank in range(count))
    across = reach + max(middle) / 2 + 2 * CLUSTER_MARGIN * min(2, len(panel.frames)) + 10
    along = sum(tallest) + (rank_gap(panel) + 2) * (count - 1) + 8
    along += len(panel.frames) * (CLUSTER_TITLE + 2 * CLUSTER_MARGIN)
    is_sure = max(beside) <= _LANE and not panel.frames
    return (Extent(along, across) if panel.direction == "LR" else Extent(across, along)), is_sure


def notes_height(notes: tuple[str, ...], width: float) -> float:
    """The height of notes that wrap at `width`."""
    return sum(_NOTE_LINE * ceil(text_width(n, NOTE_SIZE) * 1.15 / width) + 4 for n in notes)
