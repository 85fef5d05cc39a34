"""Finds the U in a graph: where its longest path turns, and which column each other box is in."""

from math import prod

from sphinx_modelgraph.layout.arrangements.network import Network
from sphinx_modelgraph.layout.arrangements.spine.chains import longest_chains

# The levels of a U differ by at least this factor, and not by a class token.
_LEAST_STEP = 1.5


class UShape:
    """The longest path cut at its lowest point, and the other chains."""

    def __init__(self, network: Network) -> None:
        self.network = network
        path, *self.others = (chain.boxes for chain in longest_chains(network).chains)
        #: How many positions each box's result has. One without any takes its source's.
        self.size = [prod(box.resolution) if box.resolution else 0 for box in network.boxes]
        for box in (box for box in network.order if network.boxes[box].results != ("scalar",)):
            self.size[box] = self.size[box] or max(
                (self.size[source] for source in network.sources(box)), default=0
            )
        self.falling, self.bottom, self.rising = path, list[int](), list[int]()
        #: The resolutions above the lowest at which skips reach the rising side.
        self.skipped: set[int] = set()
        self._cut(path)
        self.is_bridged = max(self.skipped, default=0) >= _LEAST_STEP * min(self.skipped, default=1)
        #: The chains on the skips, from the top down.
        self.laterals = self._laterals()

    def _cut(self, path: list[int]) -> None:
        """Turn in the valley that the most skips bridge, halfway along its floor."""
        size, bridges, most = self.size, self._bridges(path), (0, 0)
        for turn in sorted(range(1, len(path) - 1), key=lambda number: size[path[number]]):
            over = [(a, b) for a, b in bridges if a < turn < b]
            skipped = {size[path[b]] for _, b in over if size[path[b]] > size[path[turn]]}
            # Ways that all leave one box are parallel branches, whatever their resolutions.
            if len({a for a, _ in over}) > 1 and (len(skipped), len(over)) > most:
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

    def _laterals(self) -> list[list[int]]:
        """The chains from one box on the way down to one on the way up, as far as they nest."""
        network, found = self.network, []
        for chain in self.others:
            sources = {source for box in chain for source in network.sources(box)} - set(chain)
            targets = {target for box in chain for target in network.targets(box)} - set(chain)
            if (
                len(sources) == len(targets) == 1
                and sources <= {*self.falling}
                and targets <= {*self.rising}
            ):
                found.append((self.falling.index(*sources), -self.rising.index(*targets), chain))
        nested: list[tuple[int, int, list[int]]] = []
        for lateral in sorted(found):
            if not nested or lateral[1] >= nested[-1][1]:
                nested.append(lateral)
        return [chain for *_, chain in nested]

    def columns(self, stacked: bool) -> list[list[int]]:
        """The columns from left to right, each with its boxes from the top down.

        The boxes on a skip stand in a row, or one below the other if they are `stacked`.
        """
        network, size = self.network, self.size
        late = set(self.rising)
        longest = max(map(len, self.laterals), default=0)
        between = [[c[-n] for c in self.laterals if len(c) >= n] for n in range(longest, 0, -1)]
        if stacked:
            between = [[box for chain in self.laterals for box in chain]]
        others = (chain for chain in self.others if chain not in self.laterals)
        after: list[list[int]] = []
        # The chains that hang on one box of the rising side each, as a pyramid's heads do.
        heads: dict[int, list[int]] = {}
        for chain in sorted(others, key=lambda chain: network.position[chain[-1]]):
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
        all_heads = [box for fork in self.rising[::-1] for box in heads.get(fork, ())]
        columns = [self.falling, *between, self.bottom, self.rising[::-1], all_heads, *after]
        return [column for column in columns if column]
