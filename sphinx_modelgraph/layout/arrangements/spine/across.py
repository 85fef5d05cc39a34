"""The x of every track and box. Tracks are packed towards the spine, which is at 0."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, inf
from typing import NamedTuple

from sphinx_modelgraph.layout.arrangements.spine.arrivals import Arrival, Plan
from sphinx_modelgraph.layout.arrangements.spine.chains import LEFT, RIGHT
from sphinx_modelgraph.layout.arrangements.spine.sizes import LABEL_GAP, NOTE_GAP, Sizes
from sphinx_modelgraph.layout.arrangements.spine.tracks import Track
from sphinx_modelgraph.layout.text.headings import widest

# The air that a thing keeps on each side.
_AROUND_BOX, _AROUND_LINE, _AROUND_WALL, _AROUND_GAP = 6, 6, 5, 1
# More of it where an arrowhead comes in from the side.
_ARROWHEAD = 9
# The least length of a level arrow, and of one that spans a whole U.
_SKIP, _LONG_SKIP = 24, 60
#: How far beside a circle an arrow comes down, to hook into it.
HOOK = 15
#: The least distance between two arrows on the top of a box, or from one to its corner.
PORT_GAP = 12


class Interval(NamedTuple):
    """A stretch of the x axis."""

    left: float
    right: float


@dataclass(frozen=True)
class Across:
    """The x of each track, and the stretch of each box."""

    x: dict[Track, float]
    boxes: list[Interval]
    width: float


def place_across(
    plan: Plan,
    arrivals: Sequence[Arrival],
    sizes: Sizes,
    widths: Sequence[int],
    title_room: dict[int, float],
) -> Across:
    """Pack the tracks. `title_room` is further room inside the left wall of some frames."""
    reaches = _reaches(plan, arrivals, sizes, widths, title_room)
    distances: dict[tuple[Track, Track], float] = defaultdict(float)
    for row in reaches.values():
        for left, right in pairwise(row):
            distance = ceil(row[left].right + row[right].left)
            distances[left, right] = max(distances[left, right], distance)
    for skip in plan.network.skips:
        first, second = sorted(skip[:2], key=lambda box: plan.tracks.of_box[box].key)
        pair = plan.tracks.of_box[first], plan.tracks.of_box[second]
        length = _LONG_SKIP if len(plan.boxes_in[plan.rows.of_box[first]]) == 2 else _SKIP
        length = length if plan.tracks.of_box[first].key == 0 else _SKIP
        distances[pair] = max(distances[pair], ceil((widths[first] + widths[second]) / 2 + length))
    x = dict.fromkeys(plan.tracks.ordered, 0.0)
    for side in LEFT, RIGHT:
        _pack(x, distances, side)
    tracks = [plan.tracks.of_box[box] for box in range(len(widths))]
    boxes = [Interval(x[t] - w / 2, x[t] + w / 2) for t, w in zip(tracks, widths, strict=True)]
    _widen_joins(plan, arrivals, reaches, x, boxes)
    edges = [x[t] + e for row in reaches.values() for t, r in row.items() for e in (-r[0], r[1])]
    return Across(x, boxes, max(edges) - min(edges) - 2 * _AROUND_BOX)


def _reaches(
    plan: Plan,
    arrivals: Sequence[Arrival],
    sizes: Sizes,
    widths: Sequence[int],
    title_room: dict[int, float],
) -> dict[int, dict[Track, Interval]]:
    """For each row, how far each of its tracks reaches to the left and to the right."""
    tracks = plan.tracks
    reaches: dict[int, dict[Track, Interval]] = defaultdict(dict)
    least = Interval(_AROUND_GAP, _AROUND_GAP)
    for track in tracks.ordered:
        for row in track.rows:
            reaches[row][track] = least

    def claim(track: Track, rows: Sequence[int], left: float, right: float) -> None:
        for row in rows:
            before = reaches[row].get(track, (0, 0))
            if left > before[0] or right > before[1]:
                reaches[row][track] = Interval(max(left, before[0]), max(right, before[1]))

    for frame, (left, right) in tracks.walls.items():
        pile, inside = sizes.piles[frame], _AROUND_WALL + title_room.get(frame, 0)
        claim(left, left.rows, _AROUND_WALL + pile * sizes.is_turned, inside)
        claim(right, right.rows, _AROUND_WALL, _AROUND_WALL + pile * (not sizes.is_turned))
    for box, row in enumerate(plan.rows.of_box):
        half, note = widths[box] / 2 + _AROUND_BOX, sizes.notes[box].across
        claim(tracks.of_box[box], [row], half, half + (note and note + NOTE_GAP))
    for number, (way, track, side, _) in enumerate(arrivals):
        (start, end), target = plan.ends(number), plan.network.arrows[number].target
        passed = range(start + 1, end + (way == "side")) if start < end else range(end, start + 1)
        claim(track, passed, _AROUND_LINE, _AROUND_LINE)
        if way in ("side", "hook"):
            reach = widths[target] / 2 + _AROUND_BOX + (HOOK if way == "hook" else _ARROWHEAD)
            claim(tracks.of_box[target], [end], reach * (side == LEFT), reach * (side == RIGHT))
    for skip, lines in zip(plan.network.skips, sizes.skip_lines, strict=True):
        box = max(skip[:2], key=lambda box: tracks.of_box[box].key)
        reach = widths[box] / 2 + _AROUND_BOX + _ARROWHEAD * (box == skip.target or bool(lines))
        claim(tracks.of_box[box], [plan.rows.of_box[box]], reach + widest(lines), 0)
    for arrow, (track, row) in plan.labels.items():
        claim(track, [row], 0, LABEL_GAP + sizes.labels[arrow].across + _AROUND_BOX)
    return {
        number: dict(sorted(row.items(), key=lambda item: item[0].key)) if len(row) > 1 else row
        for number, row in reaches.items()
    }


def _pack(x: dict[Track, float], distances: dict[tuple[Track, Track], float], side: int) -> None:
    """Push the tracks of one side towards the spine, then back out to the anchors beyond them."""
    inner: dict[Track, list[tuple[Track, float]]] = defaultdict(list)
    outer: dict[Track, list[tuple[Track, float]]] = defaultdict(list)
    for pair, distance in distances.items():
        near, far = pair[::side]
        inner[far].append((near, distance))
        outer[near].append((far, distance))
    outwards = [track for track in x if track.key * side > 0][::side]
    out: dict[Track | None, float] = defaultdict(float)
    for track in outwards:
        out[track] = max([out[track.anchor], *(out[near] + d for near, d in inner[track])])
    for track in reversed(outwards):
        if holder := _outer_anchor(track, side):
            limit = min((out[far] - d for far, d in outer[track]), default=inf)
            out[track] = max(out[track], min(limit, out[holder]))
        if track.is_centred and outer[track]:
            out[track] = (out[track] + min(out[far] - d for far, d in outer[track])) // 2
        x[track] = out[track] * side


def _outer_anchor(track: Track, side: int) -> Track | None:
    """The nearest of the tracks that `track` hangs on which is further out than it."""
    anchor = track.anchor
    while anchor and anchor.key * side < track.key * side:
        anchor = anchor.anchor
    return anchor


def _widen_joins(
    plan: Plan,
    arrivals: Sequence[Arrival],
    reaches: dict[int, dict[Track, Interval]],
    x: dict[Track, float],
    boxes: list[Interval],
) -> None:
    """Stretch each card that joins parallel branches under them, as far as its row has room."""
    for (source, target, *_), arrival in zip(plan.network.arrows, arrivals, strict=True):
        if arrival.way != "wide":
            continue
        own, row = plan.tracks.of_box[target], reaches[plan.rows.of_box[target]]
        left, right = boxes[target]
        low = max((x[t] + r.right for t, r in row.items() if t.key < own.key), default=-inf)
        high = min((x[t] - r.left for t, r in row.items() if t.key > own.key), default=inf)
        low += row[own].left - (x[own] - left)
        high -= row[own].right - (right - x[own])
        if low <= x[arrival.track] - PORT_GAP and x[arrival.track] + PORT_GAP <= high:
            at = x[arrival.track]
            is_below = arrival.track is plan.tracks.of_box[source]
            wanted = boxes[source] if is_below else Interval(at - PORT_GAP, at + PORT_GAP)
            new = Interval(min(left, max(low, wanted.left)), max(right, min(high, wanted.right)))
            boxes[target] = new
            row[own] = Interval(row[own].left + left - new.left, row[own].right + new.right - right)
