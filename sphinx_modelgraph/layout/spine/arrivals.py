"""How each arrow meets its target: from above, or from one side."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from sphinx_modelgraph.layout.network import Network
from sphinx_modelgraph.layout.spine.chains import LEFT, RIGHT, Chains
from sphinx_modelgraph.layout.spine.rows import Rows
from sphinx_modelgraph.layout.spine.tracks import Track, Tracks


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
    def labels(self) -> dict[int, tuple[Track, int]]:
        """The track and the row of each arrow's label. Arrows on one trunk share a label."""
        places: dict[tuple[Track, int], int] = {}
        for number, arrow in enumerate(self.network.arrows):
            if arrow.label:
                start, end = self.ends(number)
                places.setdefault((self.tracks.of_arrow[number], end - (start < end)), number)
        return {number: place for place, number in places.items()}


def choose_arrivals(plan: Plan, circles: set[int]) -> list[Arrival]:
    """The arrival of each arrow. One comes from the side if nothing stands in its way."""
    network, tracks = plan.network, plan.tracks
    # What takes up room in each row, as the range of its keys and the box that it belongs to.
    taken: dict[int, list[tuple[float, float, int]]] = defaultdict(list)
    for box, row in enumerate(plan.rows.of_box):
        taken[row].append((tracks.of_box[box].key, tracks.of_box[box].key, box))
    for track, row in plan.labels.values():
        taken[row].append((track.key, track.key, -1))
    arrivals = []
    for number, (source, target, *_) in enumerate(network.arrows):
        start, end = plan.ends(number)
        box, own = network.boxes[target], tracks.of_box[target]
        track = tracks.of_box[source] if end == start + 1 else tracks.of_arrow[number]
        side = LEFT if track.key < own.key else RIGHT
        low, high = sorted((track.key, own.key))
        is_blocked = (
            any(tracks.of_box[other] is track for other in plan.boxes_in[end])
            or any(a < high and low < b and other != target for a, b, other in taken[end])
            or (side == RIGHT and bool(box.note))
            or (side == LEFT and start >= end and bool(network.arrows[number].label))
        )
        is_branch = target in plan.chains.joins and track.boxes[-1:] == [source]
        if track is own or tracks.of_arrow.get(number) is own:
            arrival = Arrival("centre", track, side)
        elif is_branch and target not in circles:
            arrival = Arrival("wide" if box.form == "card" else "centre", track, side)
        elif not is_blocked:
            arrival = Arrival("side", track, side)
            taken[end].append((low, high, target))
        elif target in circles:
            arrival = Arrival("hook", track, LEFT if box.note else side)
        else:
            arrival = Arrival("top", track, side)
        arrivals.append(arrival)
    return arrivals
