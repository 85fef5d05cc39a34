"""The order of the vertical lines from left to right, with few crossings.

A track is a vertical line over some rows: a chain of boxes, a rail that carries long arrows, or a
wall of a frame. Tracks are inserted one at a time, each where it crosses least. For a graph of
series and parallel parts there is always a place where it crosses nothing.
"""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

from sphinx_modelgraph.layout.arrangements.network import Network
from sphinx_modelgraph.layout.arrangements.spine.chains import LEFT, RIGHT, Chain, cut_at_frames
from sphinx_modelgraph.layout.arrangements.spine.rows import Rows

# What a place costs. A `_GUESS` is a crossing by an arrow that has no rail yet.
_CROSSING, _GUESS, _TRESPASS, _INTRUSION, _FORBIDDEN = 10, 4, 15, 1, 10**9
# A longer arrow gets a rail, as rails lie closer together than chains with their boxes do.
_LONGEST_CARRIED = 24


@dataclass(eq=False)
class Track:
    """A greater `key` stands further right. The spine's is 0."""

    top: int
    bottom: int
    boxes: list[int] = field(default_factory=list)
    key: int = 0
    #: The track that it keeps close to.
    anchor: "Track | None" = None
    is_centred: bool = False

    @property
    def rows(self) -> range:
        return range(self.top, self.bottom + 1)


@dataclass(frozen=True)
class Tracks:
    """All tracks from left to right, and what stands on them."""

    ordered: list[Track]
    of_box: dict[int, Track]
    #: The track of each arrow in the rows between its ends. A short arrow may have none.
    of_arrow: dict[int, Track]
    walls: dict[int, tuple[Track, Track]]


def order_tracks(network: Network, chains: list[Chain], rows: Rows) -> Tracks:
    """Give each chain, long arrow and frame its tracks."""
    try:
        return _Board(network, rows).filled(chains)
    except NoPlaceError:
        # A branch runs through frames that stand apart. Each piece of it does have a place.
        return _Board(network, rows).filled(cut_at_frames(network, chains))


def order_columns(network: Network, chains: list[Chain], rows: Rows) -> Tracks:
    """The same for chains that must stand in the given order. Raises `NoPlaceError`."""
    for chain in chains:
        for frame in {frame for box in chain.boxes for frame in network.around[box]}:
            outside = (box for box in chain.boxes if frame not in network.around[box])
            if any(rows.of_box[box] in rows.of_frame[frame] for box in outside):
                raise NoPlaceError
    return _Board(network, rows, keeps_order=True).filled(chains)


class NoPlaceError(Exception):
    """Wherever something stood, it would be in the wrong frame or seem to be something else."""


class _Hop(NamedTuple):
    """An arrow's way from a track in `row` to a track in the next row."""

    row: int
    upper: Track
    lower: Track
    cost: int = _CROSSING


class _Prices:
    """What each gap between some tracks costs. Gap `n` is left of track `n`."""

    def __init__(self, tracks: Iterable[Track]) -> None:
        self.keys = sorted({track.key for track in tracks})
        self.index = {key: number for number, key in enumerate(self.keys)}
        self._steps = [0] * (len(self.keys) + 2)

    def between(self, left: Track | None, right: Track | None, cost: int) -> None:
        """Raise the price between two tracks, where None stands for the far end."""
        self._steps[self.index[left.key] + 1 if left else 0] += cost
        self._steps[self.index[right.key] + 1 if right else -1] -= cost

    def cheapest(self, anchor: Track, side: int) -> tuple[int, int]:
        """The least price and its gap: if possible on that side of `anchor`, and near it."""
        middle = self.index[anchor.key] + 0.5
        totals = list(accumulate(self._steps[:-1]))
        gap = min(
            range(len(totals)), key=lambda n: (totals[n], (n - middle) * side < 0, abs(n - middle))
        )
        return totals[gap], gap


class _Board:
    """The tracks that have a place so far."""

    def __init__(self, network: Network, rows: Rows, keeps_order: bool = False) -> None:
        self.network, self.rows, self.keeps_order = network, rows, keeps_order
        self.last_chain: Track | None = None
        self.of_box: dict[int, Track] = {}
        self.of_arrow: dict[int, Track] = {}
        self.walls: dict[int, tuple[Track, Track]] = {}
        self.chains_in: Counter[int] = Counter()
        self.placed: dict[Track, None] = {}
        self.tracks_in: dict[int, list[Track]] = defaultdict(list)
        self.frames_in: dict[int, list[int]] = defaultdict(list)
        self.hops_in: dict[int, list[_Hop]] = defaultdict(list)
        # A new key halves a gap, so the first gaps are wide enough to be halved by every track.
        reach = 1 << (4 + len(network.boxes) + len(network.arrows) + 2 * len(network.frames))
        self.keys = [-reach, reach]

    def filled(self, chains: list[Chain]) -> Tracks:
        """Place the chains, and then a rail for each long arrow that they do not carry."""
        network = self.network
        # Only a gap can leave the spine's first box with sources, and none of them is its own.
        tracks = [self._chain_track(c, c is not chains[0] and not c.is_centred) for c in chains]
        for track in tracks:
            self._carry_ending(track)
        spine = tracks[0]
        spine.top, spine.bottom = 0, self.rows.count - 1
        touching: dict[Track, list[int]] = defaultdict(list)
        for number, arrow in enumerate(network.arrows):
            for track in {self.of_box[arrow.source], self.of_box[arrow.target]}:
                touching[track].append(number)
        passing = [
            {*c.gap_frames, *(f for b in c.boxes for f in network.around[b])} for c in chains
        ]
        self.chains_in.update(frame for frames in passing for frame in frames)
        for chain, track, frames in zip(chains, tracks, passing, strict=True):
            if track is not spine:
                beside = spine if chain.beside is None else self.of_box[chain.beside]
                track.anchor = beside if beside in self.placed else spine
                cost, track.key = self._best_key(track, touching[track], frames, chain.side)
                if cost >= _FORBIDDEN:
                    raise NoPlaceError
            self._add(track, touching[track])
            self._add_walls(track, frames)
            self.last_chain = track
        self._add_rails()
        ordered = sorted(self.placed, key=lambda track: track.key)
        return Tracks(ordered, self.of_box, self.of_arrow, self.walls)

    def _ends(self, arrow: int) -> tuple[int, int]:
        """The rows of an arrow's source and target."""
        ends = self.network.arrows[arrow]
        return self.rows.of_box[ends.source], self.rows.of_box[ends.target]

    def _span(self, arrow: int) -> int:
        start, end = self._ends(arrow)
        return end - start

    def _passed(self, arrow: int) -> range:
        """The rows that an arrow passes. One that leads upwards passes those of its ends too."""
        start, end = self._ends(arrow)
        return range(start + 1, end) if start < end else range(end, start + 1)

    def _chain_track(self, chain: Chain, carries_entry: bool) -> Track:
        """A track that carries the arrows along a chain, and perhaps the nearest one into it."""
        network, boxes = self.network, chain.boxes
        track = Track(self.rows.of_box[boxes[0]], self.rows.of_box[boxes[-1]], boxes)
        self.of_box.update(dict.fromkeys(boxes, track))
        track.is_centred = chain.is_centred
        for source, target in pairwise(boxes):
            steps = [a for a in network.incoming[target] if network.arrows[a].source == source]
            self.of_arrow.update(dict.fromkeys(steps[:1], track))
        entries = [a for a in network.incoming[boxes[0]] if 0 < self._span(a) <= _LONGEST_CARRIED]
        if self.keeps_order:
            # In a U, what comes from a column's end runs on there and meets the side of the box.
            entries = [a for a in entries if len(network.outgoing[network.arrows[a].source]) > 1]
        if entries and carries_entry:
            entry = min(entries, key=self._span)
            self.of_arrow[entry], track.top = track, self._ends(entry)[0] + 1
        return track

    def _carry_ending(self, track: Track) -> None:
        """Lengthen a track to carry the longest arrow out of its last box."""
        free = [a for a in self.network.outgoing[track.boxes[-1]] if a not in self.of_arrow]
        free = [arrow for arrow in free if self._span(arrow) <= _LONGEST_CARRIED]
        if free and self._span(arrow := max(free, key=self._span)) > 0:
            self.of_arrow[arrow], track.bottom = track, self._ends(arrow)[1] - 1

    def _hops(self, arrow: int, carrier: Track | None) -> list[_Hop]:
        """The hops of an arrow on `carrier`. Without one, a guess at its first and last."""
        start, end = self._ends(arrow)
        source, target = (self.of_box[box] for box in self.network.arrows[arrow][:2])
        if end == start + 1:
            return [_Hop(start, source, target)]
        if carrier is None:
            return [_Hop(row, source, target, _GUESS) for row in (start, end - 1) if start < end]
        along = [_Hop(row, carrier, carrier) for row in self._passed(arrow)[:-1]]
        if end <= start:
            return [_Hop(start, carrier, source), *along, _Hop(end - 1, target, carrier)]
        return [_Hop(start, source, carrier), *along, _Hop(end - 1, carrier, target)]

    def _known_hops(self, track: Track, arrows: Iterable[int]) -> list[_Hop]:
        """The hops of `arrows` that touch `track` and no other track without a place."""
        return [
            hop
            for arrow in arrows
            for hop in self._hops(arrow, self.of_arrow.get(arrow))
            if (hop.upper is track and (hop.lower is track or hop.lower in self.placed))
            or (hop.lower is track and hop.upper in self.placed)
        ]

    def _add(self, track: Track, arrows: Iterable[int] = ()) -> None:
        self.placed[track] = None
        insort(self.keys, track.key)
        for row in track.rows:
            self.tracks_in[row].append(track)
        for hop in self._known_hops(track, arrows):
            if hop.cost == _CROSSING:
                self.hops_in[hop.row].append(hop)

    def _key_beside(self, key: int, side: int) -> int:
        return (key + self.keys[bisect_left(self.keys, key) + side]) // 2

    def _add_walls(self, track: Track, frames: set[int]) -> None:
        """Give walls to the frames of which `track` holds the first box."""
        nesting = self.network.nesting
        # Later walls stand further in, so frames that will take more chains get theirs first.
        new = frames - self.walls.keys()
        for frame in sorted(new, key=lambda f: [(-self.chains_in[n], n) for n in nesting[f]]):
            rows = self.rows.of_frame[frame]
            left, right = self.walls[frame] = Track(rows[0], rows[-1]), Track(rows[0], rows[-1])
            for wall, side in (left, LEFT), (right, RIGHT):
                wall.key, wall.anchor = self._key_beside(track.key, side), track
                self._add(wall)
            for row in rows:
                self.frames_in[row].append(frame)

    def _best_key(
        self, track: Track, arrows: list[int], frames: set[int], side: int
    ) -> tuple[int, int]:
        """The price and the key of the best place for a track that stands in `frames`."""
        assert track.anchor
        hops = self._known_hops(track, arrows)
        rows = set(range(track.top - 1, track.bottom + 2))
        rows.update(row for f in frames - self.walls.keys() for row in self.rows.of_frame[f])
        near = [other for row in rows for other in self.tracks_in[row]]
        near += (end for hop in hops for end in hop[1:3] if end is not track)
        near += (end for hop in hops for other in self.hops_in[hop.row] for end in other[1:3])
        near += (wall for frame in frames for wall in self.walls.get(frame, ()))
        skips = [s[:2] for s in self.network.skips if self.rows.of_box[s.source] in track.rows]
        before = [self.last_chain] if self.keeps_order and track.boxes and self.last_chain else []
        prices = _Prices([track.anchor, *near, *before])
        for earlier in before:
            prices.between(None, earlier, _FORBIDDEN)
        for ends in () if track.boxes else skips:
            left, right = sorted((self.of_box[box] for box in ends), key=lambda end: end.key)
            prices.between(left, right, _CROSSING)
        for hop in hops:
            self._price_hop(prices, track, hop)
        self._price_frames(prices, track, arrows, frames)
        cost, gap = prices.cheapest(track.anchor, side)
        if gap > prices.index[track.anchor.key]:
            return cost, self._key_beside(prices.keys[gap - 1], RIGHT)
        return cost, self._key_beside(prices.keys[gap], LEFT)

    def _price_hop(self, prices: _Prices, track: Track, hop: _Hop) -> None:
        """Two hops cross if their upper ends are in one order and their lower ends in the other."""
        for _, upper, lower, _ in self.hops_in[hop.row]:
            if hop.upper is hop.lower:
                if upper is not lower:
                    left, right = (upper, lower) if upper.key < lower.key else (lower, upper)
                    prices.between(left, right, hop.cost)
                continue
            is_start = hop.upper is track
            fixed, facing, rival = (
                (hop.lower, lower, upper) if is_start else (hop.upper, upper, lower)
            )
            if fixed.key < facing.key:
                prices.between(rival, None, hop.cost)
            elif fixed.key > facing.key:
                prices.between(None, rival, hop.cost)

    def _price_frames(
        self, prices: _Prices, track: Track, arrows: list[int], frames: set[int]
    ) -> None:
        """Boxes stay in their own frames and out of others. Arrows avoid frames of others."""
        network, rows = self.network, self.rows
        for frame in frames & self.walls.keys():
            prices.between(None, self.walls[frame][0], _FORBIDDEN)
            prices.between(self.walls[frame][1], None, _FORBIDDEN)
        taken = [
            (range(rows.of_box[b], rows.of_box[b] + 1), network.around[b]) for b in track.boxes
        ]
        taken += ((rows.of_frame[f], network.nesting[f]) for f in frames - self.walls.keys())
        for covered, own in taken:
            for frame in self._frames_over(covered).difference(own):
                prices.between(*self.walls[frame], _FORBIDDEN)
        for arrow in (arrow for arrow in arrows if self.of_arrow.get(arrow) is track):
            source, target, *_ = network.arrows[arrow]
            ends = {*network.around[source]}, {*network.around[target]}
            for frame in self._frames_over(self._passed(arrow)) - (ends[0] & ends[1]):
                if frame not in ends[0] | ends[1]:
                    prices.between(*self.walls[frame], _TRESPASS)
                elif frame in ends[0] or not self._is_input_of(source, frame):
                    prices.between(*self.walls[frame], _INTRUSION)

    def _frames_over(self, rows: range) -> set[int]:
        return {frame for row in rows for frame in self.frames_in[row]}

    def _is_input_of(self, box: int, frame: int) -> bool:
        """Whether a box feeds the top of a frame, so that its residuals belong inside."""
        top, network = self.rows.of_frame[frame][0], self.network
        targets = network.targets(box)
        return any(self.rows.of_box[t] == top and frame in network.around[t] for t in targets)

    def _add_rails(self) -> None:
        """The longest arrows come first, so that shorter ones nest inside them or share them."""
        arrows = self.network.arrows
        # Arrows that share a stretch of track have one source, or one target, and look the same.
        bundles: dict[object, list[list[int]]] = defaultdict(list)
        for number in self.of_arrow:
            bundles["from", arrows[number].source, self.network.look(number)].append([number])
        loose = [n for n in range(len(arrows)) if n not in self.of_arrow and self._span(n) != 1]
        for number in sorted(loose, key=lambda n: -abs(self._span(n))):
            (source, target, *_), look = arrows[number], self.network.look(number)
            forks, joins = bundles["from", source, look], bundles["to", target, look]
            shared = [b for b in forks if all(arrows[n].source == source for n in b)]
            shared += (b for b in joins if all(arrows[n].target == target for n in b))
            offers = [(self._sharing_cost(number, b[0]), b) for b in shared]
            least, bundle = min(offers, key=lambda offer: offer[0], default=(_FORBIDDEN, []))
            rail, cost = self._new_rail(number) if least else (None, 0)
            if rail and cost < least:
                self._add(rail, [number])
                forks.append(bundle := [number])
                joins.append(bundle)
            else:
                self.of_arrow[number] = self.of_arrow[bundle[0]]
                for hop in self._branching_hops(number, bundle[0]):
                    self.hops_in[hop.row].append(hop)
                bundle.append(number)

    def _new_rail(self, arrow: int) -> tuple[Track, int]:
        """A track for `arrow` alone, at its best place but not yet added, and what that costs."""
        source, target, kind, *_ = self.network.arrows[arrow]
        start, end, passed = self.of_box[source], self.of_box[target], self._passed(arrow)
        rail = self.of_arrow[arrow] = Track(passed[0], passed[-1], anchor=end)
        if start is end:
            side = RIGHT if end.key > 0 or kind != "tensor" else LEFT
        else:
            side = RIGHT if start.key > end.key else LEFT
        frames = set(self.network.shared_frames(source, target))
        cost, rail.key = self._best_key(rail, [arrow], frames, side)
        return rail, cost

    def _branching_hops(self, arrow: int, host: int) -> list[_Hop]:
        """Where an arrow leaves or meets the track of `host`."""
        own = self._hops(arrow, self.of_arrow[host])
        is_fork = self.network.arrows[arrow].source == self.network.arrows[host].source
        return [own[-1] if is_fork else own[0]]

    def _sharing_cost(self, arrow: int, host: int) -> int:
        """What it costs to run along with `host`, which must pass all the rows that it passes."""
        own, hosts = self._passed(arrow), self._passed(host)
        is_covered = own[0] in hosts and own[-1] in hosts
        is_twin = self.network.arrows[arrow][:2] == self.network.arrows[host][:2]
        if not is_covered or is_twin or (self._span(arrow) > 0) != (self._span(host) > 0):
            return _FORBIDDEN
        return sum(
            _CROSSING
            for hop in self._branching_hops(arrow, host)
            for other in self.hops_in[hop.row]
            if (hop.upper.key < other.upper.key and hop.lower.key > other.lower.key)
            or (hop.upper.key > other.upper.key and hop.lower.key < other.lower.key)
        )
