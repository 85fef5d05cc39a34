"""The x of each vertical stretch of every arrow, and the level bars that link them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from sphinx_modelgraph.layout.arrangements.spine.across import HOOK, PORT_GAP, Across, Interval
from sphinx_modelgraph.layout.arrangements.spine.arrivals import Arrival, Plan

# A smaller step sideways looks like a mistake, so the arrow moves along its box instead.
_LEAST_STEP = 10
_FROM_WALL = 8
# How far from its middle a second arrow can meet the bottom of a circle.
_CIRCLE_OFFSET = 7
#: When something is drawn between two rows: while frames close (0), between frames (1), or while
#: they open (2); and then its turn among the frames.
BarStage = tuple[int, int]
BETWEEN_FRAMES: BarStage = (1, 0)


@dataclass(eq=False)
class Bar:
    """A level line below `row`, which arrows with one source or one target share."""

    row: int
    stage: BarStage
    #: The x of the vertical lines that go up from it, and of those that go down.
    ups: set[float] = field(default_factory=set)
    downs: set[float] = field(default_factory=set)
    sources: set[int] = field(default_factory=set)

    @property
    def stretch(self) -> Interval:
        return Interval(min(self.ups | self.downs), max(self.ups | self.downs))


@dataclass
class Wire:
    """An arrow leaves at `start`, passes rows at `middle`, and comes down at `end`."""

    start: float
    middle: float
    end: float
    #: The bars from `start` to `middle` and from `middle` to `end`, where those differ.
    first: Bar | None = None
    last: Bar | None = None


def closing(depth: int) -> BarStage:
    """The stage of what is just inside the bottom of a frame that is nested `depth` deep."""
    return 0, -depth


def opening(depth: int) -> BarStage:
    """The stage of what is just inside the top of such a frame."""
    return 2, depth


def make_wires(
    plan: Plan,
    arrivals: Sequence[Arrival],
    across: Across,
    circles: set[int],
    bands: dict[int, float],
) -> list[Wire]:
    """The wire of each arrow. `bands` is the room of the titles along the left walls of frames."""
    wires = _verticals(plan, arrivals, across, circles)
    stages = _Stages(plan, across, bands)
    bars: dict[object, Bar] = {}
    # The boxes for which arrows turn off each vertical line below each row.
    goals: dict[tuple[int, float], set[int]] = defaultdict(set)
    for number, wire in enumerate(wires):
        (start, end), target = plan.ends(number), plan.network.arrows[number].target
        goals[start, wire.start].update([target] * (wire.start != wire.middle))
        goals[end - 1, wire.middle].update([target] * (wire.middle != wire.end))

    def bar(arrow: int, row: int, owner: object, ups: set[float], downs: set[float]) -> Bar:
        stage = stages.of(arrow, row, ups | downs, turns_back=not downs)
        found = bars.setdefault((row, stage, owner), Bar(row, stage))
        found.ups |= ups
        found.downs |= downs
        found.sources.add(plan.network.arrows[arrow].source)
        return found

    for number, wire in enumerate(wires):
        (start, end), target = plan.ends(number), plan.network.arrows[number].target
        if wire.start != wire.middle:
            ups, downs = {wire.start, wire.middle}, set[float]()
            if start < end:
                ups, downs = {wire.start}, {wire.middle}
            wire.first = bar(number, start, wire.start, ups, downs)
        if wire.middle != wire.end and start >= end:
            wire.last = bar(number, end - 1, ("up", wire.middle), set(), {wire.middle, wire.end})
        elif wire.middle != wire.end:
            is_lone = arrivals[number].way == "centre" and len(goals[end - 1, wire.middle]) == 1
            merges = is_lone or number in plan.exchanges
            owner = ("into", plan.exchanges.get(number, target)) if merges else wire.middle
            wire.last = bar(number, end - 1, owner, {wire.middle}, {wire.end})
    return wires


def top_down(bars: Sequence[Bar]) -> list[Bar]:
    """Bars of one row and stage in the order in which their verticals cross the fewest of them."""

    def harm(upper: Bar, lower: Bar) -> int:
        (left, right), (low, high) = upper.stretch, lower.stretch
        merged = sum(abs(a - b) < 5 for a in upper.downs for b in lower.ups)
        crossed = sum(left < x < right for x in lower.ups) + sum(
            low < x < high for x in upper.downs
        )
        return 100 * merged + crossed

    if len(bars) < 2:
        return list(bars)
    loss = {(a, b): max(0, harm(a, b) - harm(b, a)) for a in bars for b in bars}
    total = {a: sum(loss[a, b] for b in bars) for a in bars}
    ordered = []
    while total:
        ordered.append(best := min(total, key=total.__getitem__))
        total = {a: cost - loss[a, best] for a, cost in total.items() if a is not best}
    return ordered


def _verticals(
    plan: Plan, arrivals: Sequence[Arrival], across: Across, circles: set[int]
) -> list[Wire]:
    x, of_box = across.x, plan.tracks.of_box
    from_above: dict[tuple[int, int], list[Wire]] = defaultdict(list)
    wires = []
    for number, (way, track, side, _) in enumerate(arrivals):
        source, target, *_ = plan.network.arrows[number]
        box, centre = across.boxes[target], x[of_box[target]]
        wire = Wire(x[of_box[source]], x[track], x[track])
        if number in plan.contrary:
            is_direct = track is of_box[source]
            offset = _CIRCLE_OFFSET if source in circles else PORT_GAP + 4
            wire.start += offset if (centre if is_direct else wire.middle) > wire.start else -offset
            if is_direct:
                wire.middle = wire.end = wire.start
        is_alone = len(plan.network.outgoing[source]) == 1 and source not in circles
        if is_alone and abs(wire.start - wire.middle) < _LEAST_STEP:
            wire.start = wire.middle
        if way == "hook":
            wire.end = box.left - HOOK if side < 0 else box.right + HOOK
        elif way == "centre":
            is_only = len(plan.network.incoming[target]) == 1 and target not in circles
            if not is_only or abs(wire.middle - centre) >= _LEAST_STEP:
                wire.end = centre
        elif way != "side":
            from_above[target, side].append(wire)
        wires.append(wire)
    for (target, side), group in from_above.items():
        _spread(group, x[of_box[target]], across.boxes[target][side > 0], side)
    return wires


def _spread(wires: list[Wire], centre: float, corner: float, side: int) -> None:
    """End arrows on one half of a box's top, in their order, and straight if they can."""
    room = abs(corner - centre)
    gap = min(PORT_GAP, room // (len(wires) + 1))
    taken = 0.0
    for number, wire in enumerate(sorted(wires, key=lambda wire: wire.middle * side)):
        straight, limit = (wire.middle - centre) * side, room - gap * (len(wires) - number)
        if taken + gap // 2 < straight <= limit:
            taken = straight
        else:
            taken = max(taken + gap, min(straight - 2 * _LEAST_STEP, limit - gap, room // 2))
        wire.end = centre + taken * side


class _Stages:
    """Tells whether a bar runs inside the frames that open or close at its row."""

    def __init__(self, plan: Plan, across: Across, bands: dict[int, float]) -> None:
        self.plan, self.x, self.bands = plan, across.x, bands
        self.opening: dict[int, list[int]] = defaultdict(list)
        for frame, rows in plan.rows.of_frame.items():
            self.opening[rows[0] - 1].append(frame)

    def of(self, arrow: int, row: int, xs: set[float], turns_back: bool) -> BarStage:
        """A fork is drawn inside the frame that it feeds, and a loop inside the one it repeats."""
        network, frames = self.plan.network, self.plan.rows.of_frame
        if turns_back:
            shared = network.shared_frames(*network.arrows[arrow][:2])
            if shared and frames[shared[-1]][-1] == row:
                return closing(len(shared))
            return BETWEEN_FRAMES
        holders = [frame for frame in self.opening[row] if self._holds(frame, xs)]
        depth = max((len(network.nesting[frame]) for frame in holders), default=0)
        return opening(depth) if depth else BETWEEN_FRAMES

    def _holds(self, frame: int, xs: set[float]) -> bool:
        left, right = self.plan.tracks.walls[frame]
        inset = _FROM_WALL + self.bands.get(frame, 0)
        return self.x[left] + inset <= min(xs) and max(xs) <= self.x[right] - _FROM_WALL
