"""How each arrow meets its target: from above, or from one side."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

from sphinx_modelgraph.layout.arrangements.network import Network
from sphinx_modelgraph.layout.arrangements.spine.chains import LEFT, RIGHT, Chains
from sphinx_modelgraph.layout.arrangements.spine.rows import Rows
from sphinx_modelgraph.layout.arrangements.spine.sizes import SIDE_SHIFT, Sizes
from sphinx_modelgraph.layout.arrangements.spine.tracks import NoPlaceError, Track, Tracks


class Arrival(NamedTuple):
    """The `way` in which an arrow comes from `track`, which is on that `side` of its target.

    centre  at the middle of the top, where several arrows may merge
    wide    straight down into a card, which is widened to take it
    top     at a place of its own on the top
    side    down its track to the height of the target, and then level
    hook    down just beside a circle, and then level
    """

    way: Literal["centre", "wide", "top", "side", "hook"]
    track: Track
    side: int
    #: Where a skip has the middle of that side, the arrow meets it above (-1) or below (1).
    shift: int = 0


@dataclass(frozen=True)
class Plan:
    """All that is decided before any length: what is beside what, and what is below what."""

    network: Network
    chains: Chains
    rows: Rows
    tracks: Tracks

    def ends(self, arrow: int) -> tuple[int, int]:
        """The rows of an arrow's source and target."""
        ends = self.network.arrows[arrow]
        return self.rows.of_box[ends.source], self.rows.of_box[ends.target]

    @cached_property
    def boxes_in(self) -> dict[int, list[int]]:
        """The boxes of each row."""
        boxes = defaultdict(list)
        for box, row in enumerate(self.rows.of_box):
            boxes[row].append(box)
        return boxes

    @cached_property
    def contrary(self) -> set[int]:
        """Arrows that cannot leave the middle of their box, as one going the other way is there."""
        network, tracks = self.network, self.tracks
        numbers = range(len(network.arrows) if network.flipped else 0)
        own = [
            n for n in numbers if tracks.of_arrow.get(n) is tracks.of_box[network.arrows[n].source]
        ]
        ways: dict[int, bool] = {}
        return {
            n
            for n in (*own, *numbers)
            if ways.setdefault(network.arrows[n].source, n in network.flipped)
            != (n in network.flipped)
        }

    @cached_property
    def exchanges(self) -> dict[int, int]:
        """Arrows by which each of some boxes feeds each of those in the next row, all alike.

        One bar carries them all. The value tells one such set from another.
        """
        network, found = self.network, {}
        for box in network.order:
            sources = network.sources(box)
            targets = network.targets(sources[0]) if sources[1:] else []
            if len(targets) < 2 or box != min(targets):
                continue
            arrows = {a for target in targets for a in network.incoming[target]}
            arrows.update(a for source in sources for a in network.outgoing[source])
            row = self.rows.of_box[box]
            is_complete = {network.arrows[a][:2] for a in arrows} == {*product(sources, targets)}
            is_even = all(self.ends(arrow) == (row - 1, row) for arrow in arrows)
            if is_complete and is_even and len({*map(network.look, arrows)}) == 1:
                found.update(dict.fromkeys(arrows, box))
        return found

    @cached_property
    def labels(self) -> dict[int, tuple[Track, int]]:
        """The track and the row of each arrow's label. Arrows on one trunk share a label."""
        places: dict[tuple[Track, int], int] = {}
        for number, arrow in enumerate(self.network.arrows):
            if arrow.label:
                start, end = self.ends(number)
                places.setdefault((self.tracks.of_arrow[number], end - (start < end)), number)
        return {number: place for place, number in places.items()}


class _Claim(NamedTuple):
    """What takes up a row between two keys: a box, a label, or a level line."""

    low: int
    high: int
    #: Who may share the line: arrows into a box (False), or out of it (True).
    users: Collection[tuple[int, bool]] = ()

    def allows(self, low: int, high: int, user: tuple[int, bool]) -> bool:
        return high <= self.low or self.high <= low or user in self.users


def choose_arrivals(plan: Plan, sizes: Sizes) -> list[Arrival]:
    """The arrival of each arrow. One comes from the side if nothing stands in its way."""
    claims = _Claims(plan, sizes)
    return [claims.arrival(arrow) for arrow in range(len(plan.network.arrows))]


class _Claims:
    """What takes up each row: at the middle of its boxes (0), and above and below that."""

    def __init__(self, plan: Plan, sizes: Sizes) -> None:
        self.plan, self.sizes = plan, sizes
        network, rows, of_box = plan.network, plan.rows.of_box, plan.tracks.of_box
        self.taken: dict[tuple[int, int], list[_Claim]] = defaultdict(list)
        solid = [*((of_box[box], row) for box, row in enumerate(rows)), *plan.labels.values()]
        # Only in a U do arrows meet a box above or below its middle.
        for (track, row), shift in product(solid, (-1, 0, 1) if network.skips else (0,)):
            self.taken[row, shift].append(_Claim(track.key, track.key))
        for skip in network.skips:
            low, high = sorted(of_box[box].key for box in skip[:2])
            users = () if skip.label else {(skip.source, True), (skip.target, False)}
            self.taken[rows[skip.source], 0].append(_Claim(low, high, users))
            if skip.label:
                self.taken[rows[skip.source], -1].append(_Claim(high - 1, high))
        #: For each box that joins parallel branches, the keys of these and its own.
        self.branches: dict[int, list[int]] = {}
        for join in plan.chains.joins - sizes.circles:
            tails = (box for box in network.sources(join) if of_box[box].boxes[-1] == box)
            self.branches[join] = [of_box[box].key for box in (join, *tails)]

    def arrival(self, arrow: int) -> Arrival:
        """Choose an arrow's arrival, and claim the room that it takes."""
        plan, tracks = self.plan, self.plan.tracks
        (source, target, *_), (start, end) = plan.network.arrows[arrow], plan.ends(arrow)
        box, own = plan.network.boxes[target], tracks.of_box[target]
        track = tracks.of_box[source] if end == start + 1 else tracks.of_arrow[arrow]
        side = LEFT if track.key < own.key else RIGHT
        if track is own or tracks.of_arrow.get(arrow) is own or arrow in plan.exchanges:
            return Arrival("centre", track, side)
        keys = self.branches.get(target)
        is_upright = self.sizes.is_turned and box.form == "card"
        if keys and start < end and not is_upright and min(keys) <= track.key <= max(keys):
            return Arrival("wide" if box.form == "card" else "centre", track, side)
        for shift in self._shifts(arrow, track, side):
            if self._claim(arrow, shift, *sorted((track.key, own.key))):
                return Arrival("side", track, side, shift)
        if target not in self.sizes.circles:
            return Arrival("top", track, side)
        for hook in (LEFT,) if box.note else (side, -side):
            if self._claim(arrow, 0, own.key - (hook == LEFT), own.key + (hook == RIGHT)):
                return Arrival("hook", track, hook)
        raise NoPlaceError

    def _shifts(self, arrow: int, track: Track, side: int) -> tuple[int, ...]:
        """The heights at which an arrow could come level from `track`, the best first."""
        plan, (start, end) = self.plan, self.plan.ends(arrow)
        _, target, _, label, _ = plan.network.arrows[arrow]
        box, is_rising = plan.network.boxes[target], start >= end
        if (
            any(plan.tracks.of_box[other] is track for other in plan.boxes_in[end])
            or (end == start + 1 and arrow in plan.contrary)
            or (is_rising and (box.note if side == RIGHT else label))
        ):
            return ()
        is_tall = box.form == "card" and self.sizes.boxes[target].along >= 3 * SIDE_SHIFT
        if plan.network.skips and is_tall and not box.note:
            return (0, 1) if is_rising else (-1, 0) if self._has_skip(target, side) else (0,)
        return (0,)

    def _has_skip(self, box: int, side: int) -> bool:
        of_box = self.plan.tracks.of_box
        others = (sum(s[:2]) - box for s in self.plan.network.skips if box in s[:2])
        return any((of_box[other].key - of_box[box].key) * side > 0 for other in others)

    def _claim(self, arrow: int, shift: int, low: int, high: int) -> bool:
        """Take a level line into an arrow's target, if it is free."""
        network = self.plan.network
        user = network.arrows[arrow].target, arrow in network.flipped
        taken = self.taken[self.plan.ends(arrow)[1], shift]
        if is_free := all(claim.allows(low, high, user) for claim in taken):
            taken.append(_Claim(low, high, {user}))
        return is_free
