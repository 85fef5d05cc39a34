"""A panel as a directed graph whose boxes are nested in frames."""

from collections import defaultdict
from copy import copy
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from sphinx_modelgraph.view.figure import Arrow, Panel, frames_around

#: A box by its index, or a frame by the complement of its index: `~0` is the first frame.
FrameMember = int


class Lifted(NamedTuple):
    """An arrow as the innermost frame around both of its ends sees it."""

    frame: int | None
    source: FrameMember
    target: FrameMember


class Network:
    """The arrows that are drawn, and an order of the boxes that keeps each frame together.

    Arrows are known by their index in `arrows`. Those that run against the order, as loops do,
    are in neither `incoming` nor `outgoing`.
    """

    def __init__(self, panel: Panel) -> None:
        self.boxes, self.frames = panel.boxes, panel.frames
        self.arrows = [arrow for arrow in panel.arrows if arrow.kind != "implied"]
        #: For each frame, the frames around it and then itself. For each box, those around it.
        self.nesting = [frames_around(self.frames, frame) for frame in range(len(panel.frames))]
        self.around = [() if box.frame is None else self.nesting[box.frame] for box in self.boxes]
        self.lifted = [self._lift(arrow.source, arrow.target) for arrow in self.arrows]
        #: What stands directly in each frame that has boxes, and in None, sources first.
        self.members = self._sorted_members()
        self.order = self.boxes_in(None)
        self.position = {box: number for number, box in enumerate(self.order)}
        self._index(
            [
                a.kind != "loop" and self.position[a.source] < self.position[a.target]
                for a in self.arrows
            ]
        )
        #: Only in a U: level arrows, which are not in `arrows`, and those whose ends are swapped.
        self.skips: list[Arrow] = []
        self.flipped: set[int] = set()

    def downwards(self, rows: list[int], skips: list[Arrow]) -> "Network":
        """The same network for boxes in these rows: arrows that lead up are turned round."""
        turned, arrows = copy(self), list(self.arrows)
        for skip in skips:
            arrows.remove(skip)
        turned.skips = skips
        turned.flipped = {n for n, a in enumerate(arrows) if rows[a.source] > rows[a.target]}
        turned.arrows = [
            arrow._replace(source=arrow.target, target=arrow.source)
            if n in turned.flipped
            else arrow
            for n, arrow in enumerate(arrows)
        ]
        turned.lifted = [self._lift(arrow.source, arrow.target) for arrow in turned.arrows]
        turned._index([rows[arrow.source] < rows[arrow.target] for arrow in turned.arrows])
        return turned

    def look(self, arrow: int) -> tuple[object, ...]:
        """What arrows must have in common to share a line."""
        return *self.arrows[arrow][2:], arrow in self.flipped

    def _index(self, is_forward: list[bool]) -> None:
        self.incoming: list[list[int]] = [[] for _ in self.boxes]
        self.outgoing: list[list[int]] = [[] for _ in self.boxes]
        for number, (source, target, *_) in enumerate(self.arrows):
            if is_forward[number]:
                self.incoming[target].append(number)
                self.outgoing[source].append(number)

    def sources(self, box: int) -> list[int]:
        """The earlier boxes that feed `box`."""
        return [self.arrows[arrow].source for arrow in self.incoming[box]]

    def targets(self, box: int) -> list[int]:
        """The later boxes that `box` feeds."""
        return [self.arrows[arrow].target for arrow in self.outgoing[box]]

    def shared_frames(self, *boxes: int) -> tuple[int, ...]:
        """The frames that hold all of `boxes`, the outermost first."""
        levels = zip(*(self.around[box] for box in boxes), strict=False)
        return tuple(frames[0] for frames in levels if len(set(frames)) == 1)

    def boxes_in(self, frame: int | None) -> list[int]:
        """The boxes in a frame at any depth, in order."""
        members = self.members[frame]
        return [box for m in members for box in ([m] if m >= 0 else self.boxes_in(~m))]

    def _lift(self, source: int, target: int) -> Lifted:
        if self.around[source] == self.around[target]:
            return Lifted(self.boxes[source].frame, source, target)
        shared = self.shared_frames(source, target)

        def member(box: int) -> FrameMember:
            inner = self.around[box][len(shared) :]
            return ~inner[0] if inner else box

        return Lifted(shared[-1] if shared else None, member(source), member(target))

    def _sorted_members(self) -> dict[int | None, list[FrameMember]]:
        found: dict[int | None, dict[FrameMember, None]] = {None: {}}
        for box, frames in enumerate(self.around):
            for frame, member in zip((None, *frames), (*(~f for f in frames), box), strict=True):
                found.setdefault(frame, {})[member] = None
        targets: dict[FrameMember, list[FrameMember]] = defaultdict(list)
        for arrow, (_, source, target) in zip(self.arrows, self.lifted, strict=True):
            if arrow.kind != "loop" and source != target:
                targets[source].append(target)
        return {frame: _sources_first(list(members), targets) for frame, members in found.items()}


def _sources_first(
    members: list[FrameMember], targets: dict[FrameMember, list[FrameMember]]
) -> list[FrameMember]:
    """A topological order that is as near to the given one as can be. It breaks any cycle."""
    place = {member: number for number, member in enumerate(members)}
    waiting = [0] * len(members)
    for member in members:
        for target in targets[member]:
            waiting[place[target]] += 1
    ready = [number for number, count in enumerate(waiting) if not count]
    heapify(ready)
    order: dict[FrameMember, None] = {}
    unsorted = (member for member in members if member not in order)
    while len(order) < len(members):
        member = members[heappop(ready)] if ready else next(unsorted)
        order[member] = None
        for target in targets[member]:
            waiting[place[target]] -= 1
            if not waiting[place[target]] and target not in order:
                heappush(ready, place[target])
    return list(order)
