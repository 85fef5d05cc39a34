"""The y of every box, bar, label and frame, and with that the finished diagram.

Things are stacked in the order of their rows. Each goes as high as what is above it allows, so a
tall box in one branch leaves no hole in the branch beside it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sphinx_modelgraph.layout.arrangements.diagram import Diagram, moved_text, route_of
from sphinx_modelgraph.layout.arrangements.spine.across import Across, Interval
from sphinx_modelgraph.layout.arrangements.spine.arrivals import Arrival, Plan
from sphinx_modelgraph.layout.arrangements.spine.sizes import (
    LABEL_GAP,
    NOTE_GAP,
    PILE_STEP,
    SIDE_SHIFT,
    Sizes,
)
from sphinx_modelgraph.layout.arrangements.spine.stacking import Footprint, Skyline, Stacked
from sphinx_modelgraph.layout.arrangements.spine.titles import FrameHeading
from sphinx_modelgraph.layout.arrangements.spine.wires import (
    Bar,
    BarStage,
    Wire,
    closing,
    opening,
    top_down,
)
from sphinx_modelgraph.layout.scene import PlacedFrame, Point, Rect, Route, Text
from sphinx_modelgraph.layout.text.headings import LINE_HEIGHT, set_lines, widest


@dataclass(frozen=True)
class Sketch:
    """A diagram that has all of its x coordinates and none of its y."""

    plan: Plan
    sizes: Sizes
    arrivals: Sequence[Arrival]
    across: Across
    wires: Sequence[Wire]
    headings: dict[int, FrameHeading]

    def walls(self, frame: int) -> Interval:
        """The x of a frame's two walls."""
        return Interval(*(self.across.x[wall] for wall in self.plan.tracks.walls[frame]))

    def _comes_level(self, arrow: int, row: int) -> bool:
        return self.plan.ends(arrow)[1] == row and self.arrivals[arrow].way in ("side", "hook")

    def skip_ends(self, skip: int) -> list[int]:
        """The left and the right box of a level arrow."""
        return sorted(self.plan.network.skips[skip][:2], key=self.across.boxes.__getitem__)

    def skip_label(self, skip: int, y: float) -> Text | None:
        """A level arrow's label, in the middle of the last stretch that nothing crosses."""
        if not (lines := self.sizes.skip_lines[skip]):
            return None
        left, right = self.skip_ends(skip)
        row, end = self.plan.rows.of_box[left], self.across.boxes[right].left
        start = self.across.boxes[left].right + self.sizes.notes[left].across
        crossing = (x for track, x in self.across.x.items() if row in track.rows and x < end)
        ending = (w.end for n, w in enumerate(self.wires) if self._comes_level(n, row))
        start = max([start, *crossing, *(x for x in ending if x < end)])
        return set_lines(lines, (start + end - widest(lines)) // 2, y - LINE_HEIGHT - 2)[0]


def place_along(sketch: Sketch, name: str) -> Diagram:
    """Give everything its y. `name` is that of the arrangement."""
    heights = _Heights(sketch)
    network, sizes = sketch.plan.network, sketch.sizes
    boxes, notes = [], list[Text]()
    for box, (left, right) in enumerate(sketch.across.boxes):
        y, along = heights.top_of(box), sizes.boxes[box].along
        boxes.append(sizes.rect(left, y, (right - left, along)))
        if lines := sizes.note_lines[box]:
            notes += set_lines(lines, *sizes.point(right + NOTE_GAP, y + heights.note_top(box)))
    routes = tuple(_route(sketch, heights, arrow) for arrow in range(len(network.arrows)))
    routes += tuple(_skip_route(sketch, heights, skip) for skip in range(len(network.skips)))
    frames = tuple(_frame(sketch, heights, frame) for frame in range(len(network.frames)))
    return Diagram(name, tuple(boxes), routes, frames, tuple(notes))


class _Heights:
    """Stacks the things of a sketch, row by row."""

    def __init__(self, sketch: Sketch) -> None:
        self.sketch, plan = sketch, sketch.plan
        self._skyline = Skyline(sketch.sizes.step, bool(plan.network.flipped))
        self.boxes: dict[int, Stacked] = {}
        self.labels: dict[int, Stacked] = {}
        self.bars: dict[Bar, Stacked] = {}
        self.tops: dict[int, Stacked] = {}
        self.bottoms: dict[int, Stacked] = {}
        self._level_entries: dict[int, list[Point]] = defaultdict(list)
        self._bars: dict[int, dict[BarStage, dict[Bar, None]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        self._borders: dict[int, dict[BarStage, list[int]]] = defaultdict(lambda: defaultdict(list))
        for arrow, arrival, wire in zip(
            plan.network.arrows, sketch.arrivals, sketch.wires, strict=True
        ):
            if arrival.way in ("side", "hook"):
                self._level_entries[arrow.target].append(
                    Point(wire.end, arrival.shift * SIDE_SHIFT)
                )
            for bar in filter(None, (wire.first, wire.last)):
                self._bars[bar.row][bar.stage][bar] = None
        for frame, rows in plan.rows.of_frame.items():
            depth = len(plan.network.nesting[frame])
            self._borders[rows[0] - 1][opening(depth)].append(frame)
            self._borders[rows[-1]][closing(depth)].append(frame)
        labels_in = defaultdict(list)
        for number, (_, row) in plan.labels.items():
            labels_in[row].append(number)
        # The skips of a U, each by the box at its left end.
        self._skips = {sketch.skip_ends(n)[0]: n for n in range(len(plan.network.skips))}
        for row in range(-1, plan.rows.count):
            for box in sorted(plan.boxes_in.get(row, ()), key=sketch.across.boxes.__getitem__):
                if box not in self.boxes:
                    self._add_boxes(box)
            for number in labels_in[row]:
                self._add_label(number)
            if row in self._bars or row in self._borders:
                self._add_below(row)
        self._skyline.let_sink()

    def top_of(self, box: int) -> float:
        """The y of a box's top. It is stacked by its middle, where level arrows meet it."""
        return self.boxes[box].y - self.sketch.sizes.boxes[box].along // 2

    def note_top(self, box: int) -> float:
        """Where a box's note starts, from its top: beside its middle, or above an arrow there."""
        along, note = self.sketch.sizes.boxes[box].along, self.sketch.sizes.notes[box].along
        right = self.sketch.across.boxes[box].right
        is_met = box in self._skips or any(x > right for x, _ in self._level_entries[box])
        return along // 2 - (note + 5 if is_met else note // 2)

    def _add_boxes(self, first: int) -> None:
        """Stack a box together with those that skips tie to it."""
        sketch, boxes = self.sketch, [first]
        footprints = self._footprints(first)
        while (skip := self._skips.get(boxes[-1])) is not None:
            left, right = sketch.skip_ends(skip)
            start, end = sketch.across.boxes[left].right, sketch.across.boxes[right].left
            footprints += [Footprint("entry", start + 9, end - 9, 0, 0), *self._footprints(right)]
            if label := sketch.skip_label(skip, 0):
                footprints.append(
                    Footprint("text", label.rect.x, label.rect.right, label.rect.y, 0)
                )
            boxes.append(right)
        thing = self._skyline.add(footprints, sinks=first in sketch.plan.rows.sinking)
        self.boxes.update(dict.fromkeys(boxes, thing))

    def _footprints(self, box: int) -> list[Footprint]:
        sizes, (left, right) = self.sketch.sizes, self.sketch.across.boxes[box]
        along, note = sizes.boxes[box].along, sizes.notes[box]
        half = along // 2
        footprints = [Footprint("box", left, right, -half, along - half)]
        if note.across:
            top, start = self.note_top(box) - half, right + NOTE_GAP
            footprints.append(Footprint("text", start, start + note.across, top, top + note.along))
        for x, y in self._level_entries[box]:
            stretch = (x, left - 9) if x < left else (right + 9, x)
            footprints.append(Footprint("entry", *stretch, y, y))
        return footprints

    def _add_label(self, arrow: int) -> None:
        x, size = self.sketch.wires[arrow].middle, self.sketch.sizes.labels[arrow]
        footprint = Footprint("text", x, x + LABEL_GAP + size.across, 0, size.along)
        start, end = self.sketch.plan.ends(arrow)
        self.labels[arrow] = self._skyline.add([footprint], sinks=start < end)

    def _add_below(self, row: int) -> None:
        """The bars and the borders of frames between a row and the next."""
        bars, borders = self._bars[row], self._borders[row]
        for stage in sorted({*bars, *borders}):
            is_opening = stage > opening(0)
            for frame in borders[stage] if is_opening else ():
                self._add_top(frame)
            for bar in top_down(list(bars[stage])):
                sinks = bool(bar.downs) and bar.sources <= self.sketch.plan.rows.sinking
                self.bars[bar] = self._skyline.add([Footprint("bar", *bar.stretch, 0, 0)], sinks)
            for frame in () if is_opening else borders[stage]:
                self._add_bottom(frame)

    def _add_top(self, frame: int) -> None:
        sketch, heading = self.sketch, self.sketch.headings[frame]
        (left, right), pile = sketch.walls(frame), sketch.sizes.piles[frame]
        if sketch.sizes.is_turned:
            footprints = [Footprint("top", left - pile, right, 0, 2)]
            footprints.append(Footprint("text", left, left + heading.height - 4, 0, heading.width))
        else:
            footprints = [Footprint("top", left, right + pile, -pile, heading.height)]
        self.tops[frame] = self._skyline.add(footprints, sinks=True)

    def _add_bottom(self, frame: int) -> None:
        plan, sizes = self.sketch.plan, self.sketch.sizes
        (left, right), pile = self.sketch.walls(frame), sizes.piles[frame]
        footprint = Footprint("bottom", left, right + pile, 0, 0)
        if sizes.is_turned:
            footprint = Footprint("bottom", left - pile, right, 0, pile)
        sinks = plan.rows.sinking.issuperset(plan.network.boxes_in(frame))
        self.bottoms[frame] = self._skyline.add([footprint], sinks)


def _route(sketch: Sketch, heights: _Heights, number: int) -> Route:
    sizes, wire = sketch.sizes, sketch.wires[number]
    arrow, (way, _, side, shift) = sketch.plan.network.arrows[number], sketch.arrivals[number]
    corners = [(wire.start, heights.top_of(arrow.source) + sizes.boxes[arrow.source].along)]
    for bar, xs in (wire.first, (wire.start, wire.middle)), (wire.last, (wire.middle, wire.end)):
        corners += [(x, heights.bars[bar].y) for x in xs] if bar else []
    y = heights.top_of(arrow.target)
    if way in ("side", "hook"):
        y += sizes.boxes[arrow.target].along // 2 + shift * SIDE_SHIFT
        corners += [(wire.end, y), (sketch.across.boxes[arrow.target][side > 0], y)]
    else:
        corners.append((wire.end, y))
    label = None
    if number in heights.labels:
        corner = sizes.point(wire.middle + LABEL_GAP, heights.labels[number].y)
        (label,) = set_lines(sizes.label_lines[number], *corner)
    if number in sketch.plan.network.flipped:
        arrow, corners = arrow._replace(source=arrow.target, target=arrow.source), corners[::-1]
    return route_of(arrow, [sizes.point(*corner) for corner in corners], label)


def _skip_route(sketch: Sketch, heights: _Heights, number: int) -> Route:
    skip, (left, right) = sketch.plan.network.skips[number], sketch.skip_ends(number)
    y, boxes = heights.boxes[left].y, sketch.across.boxes
    ends = [Point(boxes[left].right, y), Point(boxes[right].left, y)]
    return route_of(skip, ends if skip.source == left else ends[::-1], sketch.skip_label(number, y))


def _frame(sketch: Sketch, heights: _Heights, number: int) -> PlacedFrame:
    frame = sketch.plan.network.frames[number]
    if number not in heights.tops:
        return PlacedFrame(frame.id, Rect(0, 0, 0, 0))
    (left, right), top = sketch.walls(number), heights.tops[number].y
    rect = sketch.sizes.rect(left, top, (right - left, heights.bottoms[number].y - top))
    texts = tuple(moved_text(text, rect.x, rect.y) for text in sketch.headings[number].texts)
    offsets = range(sketch.sizes.piles[number], 0, -PILE_STEP)
    pile = tuple(rect.moved(offset, -offset) for offset in offsets)
    return PlacedFrame(frame.id, rect, texts, pile, frame.emphasis)
