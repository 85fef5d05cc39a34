"""The U: where resolution falls and rises again, each resolution is a row and skips are level.

The longest path goes down the left column and up the right one. Other chains, such as the lateral
layers of a feature pyramid or the inner nodes of U-Net++, get columns between or after these.
This module chooses the columns and rows; the spine's steps then turn them into coordinates.
"""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from itertools import pairwise
from math import prod

from msgspec.structs import replace

from sphinx_modelgraph.layout.cards import Card
from sphinx_modelgraph.layout.diagram import Diagram
from sphinx_modelgraph.layout.network import Network
from sphinx_modelgraph.layout.slope import sloped
from sphinx_modelgraph.layout.spine import draw_columns
from sphinx_modelgraph.layout.spine.chains import Chain, longest_chains
from sphinx_modelgraph.layout.spine.rows import Rows, with_label_rows
from sphinx_modelgraph.layout.streams import arrange_streams, stream_sizes
from sphinx_modelgraph.view.figure import Arrow, Panel

# No page holds a U of more boxes, and the search for level skips is not linear.
_MOST_BOXES = 120


def has_levels(panel: Panel) -> bool:
    """Whether a panel's resolutions call for a row each: it is a U, or it has streams."""
    if not _could_have_levels(panel):
        return False
    network = Network(panel)
    return bool(stream_sizes(network)) or _U(network).is_bridged


def arrange_levels(panel: Panel, cards: Sequence[Card], width: float) -> Diagram | None:
    """The panel with a row for each resolution. None if that does not suit it or its frames."""
    if not _could_have_levels(panel):
        return None
    network = Network(panel)
    if streams := arrange_streams(panel, network, cards, width):
        return streams
    if not (shape := _U(network)).is_bridged:
        return None
    columns = shape.columns()
    rows = _Leveller(shape, columns).rows()
    network = network.downwards(rows, _level_arrows(network, columns, rows))
    spaced = with_label_rows(network, rows, set())
    chains = _merged(network, columns, spaced, shape.bottom)
    # A U runs from left to right as it is, so it is never turned.
    diagram = draw_columns(replace(panel, direction="TB"), network, chains, spaced, cards, width)
    # The other styles are chosen to save room, and a slope takes some.
    if diagram and panel.style == "roomy":
        return sloped(diagram, shape.falling, shape.rising, width)
    return diagram


def _could_have_levels(panel: Panel) -> bool:
    sizes = {box.resolution for box in panel.boxes if box.resolution}
    return (
        len(sizes) > 1 and len(panel.boxes) <= _MOST_BOXES and len(panel.arrows) > len(panel.boxes)
    )


class _U:
    """The longest path cut at its lowest point, and the other chains."""

    def __init__(self, network: Network) -> None:
        self.network = network
        path, *self.others = (chain.boxes for chain in longest_chains(network).chains)
        #: How many positions each box's result has. One without any takes its source's.
        self.size = [prod(box.resolution) if box.resolution else 0 for box in network.boxes]
        for box in network.order:
            self.size[box] = self.size[box] or max(
                (self.size[source] for source in network.sources(box)), default=0
            )
        self.falling, self.bottom, self.rising = path, list[int](), list[int]()
        #: The resolutions at which skips reach the rising side.
        self.skipped: set[int] = set()
        self._cut(path)
        self.is_bridged = len(self.skipped) > 1

    def _cut(self, path: list[int]) -> None:
        """Turn in the valley that the most skips bridge, halfway along its floor."""
        size, bridges, most = self.size, self._bridges(path), (0, 0)
        for turn in sorted(range(1, len(path) - 1), key=lambda number: size[path[number]]):
            over = [(a, b) for a, b in bridges if a < turn < b]
            skipped = {size[path[b]] for a, b in over}
            if (len(skipped), len(over)) > most:
                first, last = max(a for a, _ in over) + 1, min(b for _, b in over)
                floor = size[path[turn]]
                peak = min(max(size[box] for box in side) for side in (path[:turn], path[turn:]))
                if 0 < 2 * floor <= peak:
                    lowest = [n for n in range(first, last) if size[path[n]] <= floor]
                    middle = min(lowest, key=lambda n: abs(2 * n - (first + last - 1)))
                    self.falling, self.rising = path[:middle], path[middle + 1 :]
                    self.bottom, self.skipped = [path[middle]], skipped
                    most = len(skipped), len(over)
        frames, before = self.network.around, self.falling[-1]
        if self.bottom and not frames[before] == frames[self.bottom[0]] == frames[self.rising[0]]:
            # Between the columns it would stretch its frame across the page.
            is_falling = frames[before] == frames[self.bottom[0]]
            self.falling += self.bottom * is_falling
            self.rising[:0] = self.bottom * (not is_falling)
            self.bottom = []

    def _bridges(self, path: list[int]) -> list[tuple[int, int]]:
        """The places on the path at which other ways leave it and come back to it."""
        place = {box: number for number, box in enumerate(path)}
        left_at: dict[int, set[int]] = {}
        bridges = []
        for box in self.network.order:
            starts = set().union(*(left_at[source] for source in self.network.sources(box)))
            left_at[box] = {place[box]} if box in place else starts
            bridges += [(start, place[box]) for start in starts] if box in place else []
        return bridges

    def columns(self) -> list[list[int]]:
        """The chains from left to right, each with its boxes from the top down."""
        network, size = self.network, self.size
        late = set(self.rising)
        between: list[list[int]] = []
        after: list[list[int]] = []
        # The chains that hang on one box of the rising side each, as a pyramid's heads do.
        heads: dict[int, list[int]] = {}
        for chain in sorted(self.others, key=lambda chain: network.position[chain[-1]]):
            sources = {source for box in chain for source in network.sources(box)} - set(chain)
            first, last = size[chain[0]], size[chain[-1]]
            is_fed_from_below = any(s in late or 0 < size[s] < first for s in sources)
            is_rising = last > first > 0 or (last == first and is_fed_from_below)
            boxes = chain[::-1] if is_rising else chain
            if not sources or not sources <= late:
                between.append(boxes)
                continue
            late.update(chain)
            if len(sources) == 1 and sources <= {*self.rising} - heads.keys():
                heads[sources.pop()] = boxes
            else:
                after.append(boxes)
        stacked = [box for fork in self.rising[::-1] for box in heads.get(fork, ())]
        columns = [self.falling, *between, self.bottom, self.rising[::-1], stacked, *after]
        return [column for column in columns if column]


class _Leveller:
    """Ties boxes of different columns into rows, as far as the order in the columns allows."""

    def __init__(self, shape: _U, columns: list[list[int]]) -> None:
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
        self.fed = {*shape.falling}
        for box in network.order:
            self.fed.update([box] * (not self.fed.isdisjoint(network.sources(box))))
        self.leading = {*shape.rising}
        for box in reversed(network.order):
            self.leading.update([box] * (not self.leading.isdisjoint(network.targets(box))))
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
        seen, todo = set(), [b for box in self.level[upper] for b in self.lower[box]]
        while todo:
            if (box := todo.pop()) not in seen:
                seen.update(self.level[box])
                todo += (below for other in self.level[box] for below in self.lower[other])
        return lower in seen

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
