"""How each arrow meets its target: from above, or from one side."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from sphinx_modelgraph.layout.network import Network
from sphinx_modelgraph.layout.spine.chains import LEFT, RIGHT, Chains
from sphinx_modelgraph.layout.spine.rows import Rows
from sphinx_modelgraph.layout.spine.tracks import NoPlaceError, Track, Tracks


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


@dataclass(frozen=True)
class Plan:
    """All that is decided before any length: what is beside what, and what is below what."""

    network: Network
    chains: Chains
    rows: Rows
    tracks: Tracks

    def ends(self, arrow: int) -> tuple[int, int]:
        """The rows of an arrow's source and target."""
        source, target, *_ = self.network.arrows[arrow]
        return self.rows.of_box[source], self.rows.of_box[target]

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
        numbers = range(len(network.arrows))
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


def choose_arrivals(plan: Plan, circles: set[int]) -> list[Arrival]:
    """The arrival of each arrow. One comes from the side if nothing stands in its way."""
    network, tracks = plan.network, plan.tracks
    taken: dict[int, list[_Claim]] = defaultdict(list)
    for box, row in enumerate(plan.rows.of_box):
        taken[row].append(_Claim(tracks.of_box[box].key, tracks.of_box[box].key))
    for track, row in plan.labels.values():
        taken[row].append(_Claim(track.key, track.key))
    for skip in network.skips:
        low, high = sorted(tracks.of_box[box].key for box in skip[:2])
        users = set() if skip.label else {(skip.source, True), (skip.target, False)}
        taken[plan.rows.of_box[skip.source]].append(_Claim(low, high, users))
    branches: dict[int, list[int]] = defaultdict(list)
    for join in plan.chains.joins - circles:
        tails = (s for s in network.sources(join) if tracks.of_box[s].boxes[-1] == s)
        branches[join] = [tracks.of_box[box].key for box in (join, *tails)]
    arrivals = []
    for number, (source, target, *_) in enumerate(network.arrows):
        start, end = plan.ends(number)
        box, own = network.boxes[target], tracks.of_box[target]
        track = tracks.of_box[source] if end == start + 1 else tracks.of_arrow[number]
        side = LEFT if track.key < own.key else RIGHT
        low, high = sorted((track.key, own.key))
        user = target, number in network.flipped
        is_blocked = (
            any(tracks.of_box[other] is track for other in plan.boxes_in[end])
            or not all(claim.allows(low, high, user) for claim in taken[end])
            or (end == start + 1 and number in plan.contrary)
            or (side == RIGHT and bool(box.note) and start >= end)
            or (side == LEFT and start >= end and bool(network.arrows[number].label))
        )
        keys = branches[target]
        is_branch = bool(keys) and start < end and min(keys) <= track.key <= max(keys)
        if track is own or tracks.of_arrow.get(number) is own:
            arrival = Arrival("centre", track, side)
        elif is_branch:
            arrival = Arrival("wide" if box.form == "card" else "centre", track, side)
        elif not is_blocked:
            arrival = Arrival("side", track, side)
            taken[end].append(_Claim(low, high, {user}))
        elif target in circles:
            sides = [LEFT] if box.note else [side, -side]
            hooks = {s: _Claim(own.key - (s < 0), own.key + (s > 0), {user}) for s in sides}
            free = [s for s in sides if all(c.allows(*hooks[s][:2], user) for c in taken[end])]
            if not free and (network.skips or network.flipped):
                raise NoPlaceError
            arrival = Arrival("hook", track, (free or sides)[0])
            taken[end].append(hooks[arrival.side])
        else:
            arrival = Arrival("top", track, side)
        arrivals.append(arrival)
    return arrivals
