"""A panel's sizes before layout: those of its boxes, and a forecast of the whole."""

from dataclasses import dataclass, replace
from math import ceil

from sphinx_modelgraph.view.cards import Card, card_of
from sphinx_modelgraph.view.figure import Panel
from sphinx_modelgraph.view.metrics import text_width

RANK_GAP = 20
BOX_GAP = 16
CLUSTER_MARGIN = 7
CLUSTER_TITLE = 17
NOTE_SIZE = 12
_NOTE_LINE = 17
_TITLE = 30


@dataclass(frozen=True)
class Extent:
    """The size of a panel on the page, with its title and notes."""

    width: float
    height: float


def main_path(panel: Panel) -> list[int]:
    """The longest chain of boxes, which is drawn straight."""
    length = [0.0] * len(panel.boxes)
    before: dict[int, int] = {}
    for arrow in sorted(panel.arrows, key=lambda arrow: arrow.target):
        if arrow.kind == "tensor" and arrow.source < arrow.target:
            source = panel.boxes[arrow.source]
            # In a tie, the model's data comes before its weights, and the first input first.
            weight = {"input": 1.5, "parameter": 0.1, "buffer": 0.1}.get(source.family, 1)
            if length[arrow.source] + weight > length[arrow.target]:
                length[arrow.target] = length[arrow.source] + weight
                before[arrow.target] = arrow.source
    if not before:
        return []
    path = [max(before, key=lambda i: (length[i], panel.boxes[i].family == "output", -i))]
    while path[-1] in before:
        path.append(before[path[-1]])
    return path[::-1]


def cards_of(panel: Panel) -> list[Card]:
    """The card of each box. Those on the main path have one width, so that they line up."""
    cards = [card_of(box, panel.narrow) for box in panel.boxes]
    if panel.direction == "TB" and not panel.narrow:
        column = [index for index in main_path(panel) if panel.boxes[index].form == "card"]
        width = max((cards[index].width for index in column), default=0)
        for index in column:
            cards[index] = replace(cards[index], width=width)
    return cards


def forecast(panel: Panel) -> Extent:
    """About how large Graphviz will draw the panel, erring on the large side."""
    if not panel.boxes:
        return Extent(0, _TITLE)
    sizes = [(card.width, card.height) for card in cards_of(panel)]
    if panel.direction == "LR":
        sizes = [(height, width) for width, height in sizes]
    arrows = [a for a in panel.arrows if a.kind != "implied"]
    ranks = _ranks(len(sizes), [(a.source, a.target) for a in arrows if a.source < a.target])
    count = max(ranks) + 1
    main = set(main_path(panel))
    tallest, middle, beside = [0.0] * count, [0.0] * count, [[] for _ in range(count)]  # type: list[float], list[float], list[list[float]]
    for index, (width, height) in enumerate(sizes):
        rank = ranks[index]
        tallest[rank] = max(tallest[rank], height)
        if index in main:
            middle[rank] = width
        else:
            beside[rank].append(width + BOX_GAP)
    for arrow in arrows:
        low, high = sorted((ranks[arrow.source], ranks[arrow.target]))
        for rank in range(low + 1, high):
            beside[rank].append(BOX_GAP + 2)
    # The main path is straight, so each side is as wide as its widest rank.
    reach = [middle[rank] / 2 + sum(beside[rank]) for rank in range(count)]
    across = max(reach) + max(middle) / 2 + 2 * CLUSTER_MARGIN * min(2, len(panel.clusters)) + 8
    along = sum(tallest) + RANK_GAP * (count - 1) + 8
    along += len(panel.clusters) * (CLUSTER_TITLE + 2 * CLUSTER_MARGIN)
    width, height = (along, across) if panel.direction == "LR" else (across, along)
    width = max(width, 240)
    return Extent(width, height + _TITLE + notes_height(panel.notes, width))


def notes_height(notes: tuple[str, ...], width: float) -> float:
    """The height of notes that wrap at `width`."""
    return sum(_NOTE_LINE * ceil(text_width(n, NOTE_SIZE) * 1.15 / width) + 4 for n in notes)


def _ranks(count: int, edges: list[tuple[int, int]]) -> list[int]:
    """Longest paths from the top; then a box that more leaves than enters sinks to its users."""
    ranks = [0] * count
    targets: list[list[int]] = [[] for _ in range(count)]
    entering = [0] * count
    for source, target in sorted(edges, key=lambda edge: edge[1]):
        ranks[target] = max(ranks[target], ranks[source] + 1)
        targets[source].append(target)
        entering[target] += 1
    fed_from_main = [False] * count
    for index in range(count):
        for target in targets[index]:
            fed_from_main[target] |= fed_from_main[index] or len(targets[index]) > 1
    for index in reversed(range(count)):
        if targets[index] and not fed_from_main[index]:
            ranks[index] = min(ranks[target] for target in targets[index]) - 1
    return ranks
