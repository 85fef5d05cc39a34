"""The titles of frames, set in the gaps between the arrows that enter a frame at its top."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from sphinx_modelgraph.layout.arrangements.spine.across import Across
from sphinx_modelgraph.layout.arrangements.spine.arrivals import Plan
from sphinx_modelgraph.layout.arrangements.spine.wires import Wire, opening
from sphinx_modelgraph.layout.scene import Text
from sphinx_modelgraph.layout.text.cards import span
from sphinx_modelgraph.layout.text.headings import (
    Spans,
    frame_title,
    note_role,
    set_lines,
    widest,
    wrap,
)
from sphinx_modelgraph.view.figure import Frame

_INSET, _TOP = 8, 4
# A longer title wraps, and so do the lines under it.
_TITLE_WIDTH, _LEAST_LINE_WIDTH, _TURNED_WIDTH = 190, 104, 300


class FrameHeading(NamedTuple):
    """A frame's text, placed from its top left corner, and the room that it lacks there."""

    texts: tuple[Text, ...]
    lack: float = 0

    @property
    def height(self) -> float:
        return max((text.rect.bottom for text in self.texts), default=0)

    @property
    def width(self) -> float:
        return max((text.rect.right for text in self.texts), default=0) + _INSET


def set_headings(plan: Plan, across: Across, wires: Sequence[Wire]) -> dict[int, FrameHeading]:
    """The heading of each frame of a panel that flows down."""
    frames_below: dict[int, list[int]] = defaultdict(list)
    for frame, rows in plan.rows.of_frame.items():
        frames_below[rows[0] - 1].append(frame)
    entering: dict[int, set[float]] = defaultdict(set)
    for number, wire in enumerate(wires):
        start, end = plan.ends(number)
        for row in range(start, end) if start < end else range(end - 1, start + 1):
            for frame in frames_below.get(row, ()):
                stage = opening(len(plan.network.nesting[frame]))
                is_before_first = row == start and not (wire.first and wire.first.stage < stage)
                is_after_last = row == end - 1 and wire.last and wire.last.stage < stage
                if start >= end:
                    passes = [wire.middle, wire.end] if is_after_last else [wire.middle]
                    entering[frame].update(passes if is_after_last or end <= row < start else [])
                else:
                    x = (
                        wire.end
                        if is_after_last
                        else wire.start
                        if is_before_first
                        else wire.middle
                    )
                    entering[frame].add(x)
    headings = {}
    for frame, walls in plan.tracks.walls.items():
        left, right = (across.x[wall] for wall in walls)
        cuts = [0, *sorted(x - left for x in entering[frame] if left < x < right), right - left]
        gaps = [(a + _INSET, b - a - 2 * _INSET + 2) for a, b in pairwise(cuts)]
        headings[frame] = _heading(plan.network.frames[frame], gaps)
    return headings


def free_heading(frame: Frame) -> FrameHeading:
    """The heading of a frame that no arrow enters at its top."""
    return _heading(frame, [(_INSET, _TURNED_WIDTH)])


def _heading(frame: Frame, gaps: list[tuple[float, float]]) -> FrameHeading:
    """The title in the first gap that holds it; the rest after it, in the next gap, or below."""
    title = wrap(frame_title(frame), max(_TITLE_WIDTH, gaps[0][1]))
    path = (span(frame.path, "muted"),) if frame.path else ()
    note = (span(frame.note, note_role(frame.emphasis)),)
    remarks = [*((span(line, "muted"),) for line in frame.lines), *([note] if frame.note else [])]
    least = max(widest(title), min(_LEAST_LINE_WIDTH, widest(remarks)))
    x, room = first = next((gap for gap in gaps if gap[1] >= least), gaps[0])
    room = max(room, least)
    if (
        path
        and title
        and widest([joined := (*title[-1], span(f"\u2002{frame.path}", "muted"))]) <= room
    ):
        title[-1] = joined
    elif path:
        remarks.insert(0, path)
    other_x, other_room = max((g for g in gaps if g[0] > x), key=lambda g: g[1], default=(0, 0))
    beside, below = _wrapped(remarks, other_room), _wrapped(remarks, room)
    if beside and widest(beside) <= other_room and len(beside) <= len(title) + len(below):
        texts = set_lines(beside, other_x + other_room - widest(beside) - 2, _TOP)
        return FrameHeading((*set_lines(title, x, _TOP), *texts), max(0, least - first[1]))
    lines = [*title, *below]
    return FrameHeading(set_lines(lines, x, _TOP), max(0, widest(lines) - first[1]))


def _wrapped(paragraphs: Sequence[Spans], width: float) -> list[Spans]:
    return [line for spans in paragraphs for line in wrap(spans, width)]
