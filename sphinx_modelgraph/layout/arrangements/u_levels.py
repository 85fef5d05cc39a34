"""The U: where resolution falls and rises again, each resolution is a row and skips are level.

The longest path goes down the left column and up the right one. Other chains, such as the lateral
layers of a feature pyramid or the inner nodes of U-Net++, get columns between or after these.
This module chooses the columns and rows; the spine's steps then turn them into coordinates.
"""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from itertools import pairwise

from msgspec.structs import replace

from sphinx_modelgraph.analysis.flow import reached
from sphinx_modelgraph.layout.arrangements.diagram import Diagram
from sphinx_modelgraph.layout.arrangements.network import Network
from sphinx_modelgraph.layout.arrangements.side_groups import main_part
from sphinx_modelgraph.layout.arrangements.spine import draw_columns
from sphinx_modelgraph.layout.arrangements.spine.chains import Chain
from sphinx_modelgraph.layout.arrangements.spine.rows import Rows, with_label_rows
from sphinx_modelgraph.layout.arrangements.streams import arrange_streams, stream_sizes
from sphinx_modelgraph.layout.arrangements.u_shape import UShape
from sphinx_modelgraph.layout.arrangements.u_slope import sloped
from sphinx_modelgraph.layout.text.cards import Card
from sphinx_modelgraph.view.figure import Arrow, Panel

# No page holds a U of more boxes, and the search for level skips is not linear.
_MOST_BOXES = 120
# The most by which a level is set in from the one above it.
_STEP, _PAPER_STEP = 24, 56


def has_levels(panel: Panel) -> bool:
    """Whether a panel's resolutions call for a row each: it is a U, or it has streams."""
    panel = main_part(panel)
    if not could_have_levels(panel):
        return False
    network = Network(panel)
    return bool(stream_sizes(network)) or UShape(network).is_bridged


def arrange_levels(panel: Panel, cards: Sequence[Card], width: float) -> Diagram | None:
    """The panel with a row for each resolution. None if that does not suit it or its frames."""
    if not could_have_levels(panel):
        return None
    network = Network(panel)
    if streams := arrange_streams(panel, network, cards, width):
        return streams
    if not (shape := UShape(network)).is_bridged:
        return None
    # A U runs from left to right as it is, so it is never turned.
    upright = replace(panel, direction="TB")
    diagram = _draw_u(upright, shape, shape.columns(stacked=False), cards, width)
    if any(chain[1:] for chain in shape.laterals) and (
        not diagram or diagram.bounds().width > width
    ):
        diagram = _draw_u(upright, shape, shape.columns(stacked=True), cards, width)
    # The other styles are chosen to save room, and a slope takes some.
    if diagram and (panel.style == "roomy" or panel.is_paper):
        step = _PAPER_STEP if panel.is_paper else _STEP
        return sloped(diagram, shape.falling, shape.rising, width, step)
    return diagram


def _draw_u(
    panel: Panel, shape: UShape, columns: list[list[int]], cards: Sequence[Card], width: float
) -> Diagram | None:
    rows = _Leveller(shape, columns).rows()
    network = shape.network.downwards(rows, _level_arrows(shape.network, columns, rows))
    spaced = with_label_rows(network, rows, set())
    chains = _merged(network, columns, spaced, shape.bottom)
    return draw_columns(panel, network, chains, spaced, cards, width)


def could_have_levels(panel: Panel) -> bool:
    """Whether a panel has several resolutions, and skips enough to be worth a closer look."""
    sizes = {box.resolution for box in panel.boxes if box.resolution}
    return (
        len(sizes) > 1 and len(panel.boxes) <= _MOST_BOXES and len(panel.arrows) > len(panel.boxes)
    )


class _Leveller:
    """Ties boxes of different columns into rows, as far as the order in the columns allows."""

    def __init__(self, shape: UShape, columns: list[list[int]]) -> None:
        self.shape, network = shape, shape.network
        self.column = {box: number for number, boxes in enumerate(columns) for box in boxes}
        #: The boxes that are level with each box, and those that must be lower than it.
        self.level = {box: [box] for box in self.column}
        self.lower: dict[int, list[int]] = defaultdict(list)
        self.ties: list[tuple[int, int]] = []
        for upper, lower in (pair for boxes in columns for pair in pairwise(boxes)):
            self.lower[upper].append(lower)
        for box in shape.falling[-1], shape.rising[0]:
            self.lower[box] += shape.bottom
        self.fed = set(reached(shape.falling, network.targets))
        self.leading = set(reached(shape.rising, network.sources))
        across = [a[:2] for a in network.arrows if self.column[a.source] != self.column[a.target]]
        loose = [ends for ends in sorted(across, key=self._urgency) if not self._tie(*ends)]
        for source, target in loose:
            is_rising = source in self.fed and shape.size[target] > shape.size[source]
            upper, lower = (target, source) if is_rising else (source, target)
            if self.level[upper] is not self.level[lower] and not self._is_above(lower, upper):
                self.lower[upper].append(lower)

    def _urgency(self, ends: tuple[int, int]) -> tuple[bool, float, int, int]:
        """Skips come before side outputs, those of one resolution first, and short ones first."""
        small, large = sorted(max(1, self.shape.size[box]) for box in ends)
        reach = self.column[ends[1]] - self.column[ends[0]]
        shape, position = self.shape, self.shape.network.position
        # A block may work at several resolutions, so skips across the whole U just nest.
        is_across = ends[0] in shape.falling and ends[1] in shape.rising
        is_across &= bool(shape.bottom) or ends != (shape.falling[-1], shape.rising[0])
        is_aside = ends[1] not in self.leading or reach < 0
        span = position[ends[1]] - position[ends[0]]
        return is_aside, 1 if is_across else large / small, abs(reach), span

    def _tie(self, source: int, target: int) -> bool:
        """Make two boxes level, unless that breaks an order or blocks an earlier skip."""
        if self.level[source] is self.level[target]:
            return True
        if source not in self.fed and len(self.shape.network.targets(source)) > 1:
            return False
        boxes = sorted([*self.level[source], *self.level[target]], key=self.column.__getitem__)
        neighbours = [{a, b} for a, b in pairwise(boxes)]
        ties = [*(tie for tie in self.ties if tie[0] in boxes), (source, target)]
        if self._is_above(source, target) or self._is_above(target, source):
            return False
        if not all({*tie} in neighbours for tie in ties):
            return False
        self.ties.append((source, target))
        self.level.update(dict.fromkeys(boxes, boxes))
        return True

    def _is_above(self, upper: int, lower: int) -> bool:
        def below(box: int) -> list[int]:
            return [b for same in self.level[box] for n in self.lower[same] for b in self.level[n]]

        return lower in reached(below(upper), below)

    def rows(self) -> list[int]:
        """The row of each box: the highest in which nothing stands between those tied to it."""
        waiting: dict[int, int] = {boxes[0]: 0 for boxes in self.level.values()}
        for box in (box for boxes in self.lower.values() for box in boxes):
            waiting[self.level[box][0]] += 1
        ready = [(0, first) for first, count in waiting.items() if not count]
        heapify(ready)
        rows, taken = [0] * len(self.level), set[tuple[int, int]]()
        while ready:
            row, first = heappop(ready)
            boxes = self.level[first]
            covered = range(self.column[first], self.column[boxes[-1]] + 1)
            while any((row, column) in taken for column in covered):
                row += 1
            taken.update((row, column) for column in covered)
            for box in boxes:
                rows[box] = row
                for below in (self.level[other][0] for other in self.lower[box]):
                    rows[below] = max(rows[below], row + 1)
                    waiting[below] -= 1
                    if not waiting[below]:
                        heappush(ready, (rows[below], below))
        return rows


def _level_arrows(network: Network, columns: list[list[int]], rows: list[int]) -> list[Arrow]:
    """The arrows between boxes that are next to one another in a row."""
    in_row: dict[int, list[int]] = defaultdict(list)
    for box in (box for column in columns for box in column):
        in_row[rows[box]].append(box)
    free = {frozenset(pair) for boxes in in_row.values() for pair in pairwise(boxes)}
    skips = []
    for arrow in network.arrows:
        if (ends := frozenset(arrow[:2])) in free:
            free.remove(ends)
            skips.append(arrow)
    return skips


def _merged(
    network: Network, columns: list[list[int]], rows: Rows, bottom: list[int]
) -> list[Chain]:
    """The columns as chains. Lone boxes of neighbouring columns share one, and so line up."""
    chains: list[Chain] = []
    is_open = False
    for boxes in columns:
        is_lone = len(boxes) == 1 and bool(chains) and boxes != bottom
        last = chains[-1].boxes if is_open and is_lone else []
        if last and all(
            rows.of_box[box] != rows.of_box[boxes[0]]
            and network.around[box] == network.around[boxes[0]]
            for box in last
        ):
            last[:] = sorted([*last, *boxes], key=rows.of_box.__getitem__)
        else:
            chains.append(Chain(list(boxes), is_centred=boxes == bottom))
        is_open = is_lone
    return chains
