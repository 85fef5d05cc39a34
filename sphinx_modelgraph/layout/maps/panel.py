"""Stacks as one panel: a heading, the grid with its frames, and a legend."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.layout.arrangements.diagram import moved_frame
from sphinx_modelgraph.layout.maps.cells import strip_cells, u_cells
from sphinx_modelgraph.layout.maps.drawn import CAPTION_LINE, draw_stack
from sphinx_modelgraph.layout.maps.grid import COLUMN_GAP, FRAME_PAD, Grid, Slot, wrapped
from sphinx_modelgraph.layout.maps.scales import Scales
from sphinx_modelgraph.layout.page.legend import set_legend
from sphinx_modelgraph.layout.scene import (
    PlacedBox,
    PlacedFrame,
    PlacedPanel,
    Point,
    Rect,
    Route,
    Text,
)
from sphinx_modelgraph.layout.text.cards import span, width_of
from sphinx_modelgraph.layout.text.headings import (
    LINE_HEIGHT,
    Spans,
    heading_of,
    set_lines,
    widest,
    wrap,
)
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import Arrow, Box, Frame, Panel
from sphinx_modelgraph.view.maps.stacks import SlabStack
from sphinx_modelgraph.view.maps.wording import box_of, caption_of, legend_of
from sphinx_modelgraph.view.presentation import has_heading, shown_subtitle
from sphinx_modelgraph.view.wording.headings import model_heading
from sphinx_modelgraph.view.wording.text import shortened

_MARGIN = 3
_LEAST_WIDTH = 320
_WIDEST_GAPS = {"strip": 44, "u": 30, "steep u": 80}


class MapLook(NamedTuple):
    """One way to draw some stacks. `tallest` and `thickest` are the sizes of the largest slabs."""

    shape: Literal["strip", "u", "steep u"]
    tallest: float
    thickest: float
    names_blocks: bool


class MapPanel:
    """The stacks on their grid. `size` is cheap, and `finished` gives the panel itself."""

    def __init__(
        self, stacks: Sequence[SlabStack], context: ViewContext, look: MapLook, width: float
    ) -> None:
        self._stacks, self._context, self._look = stacks, context, look
        scales = Scales(
            (slab.size for s in stacks for slab in s.slabs), look.tallest, look.thickest
        )
        captions = [caption_of(stack, context, look.names_blocks) for stack in stacks]
        self._drawn = [draw_stack(s, c, scales, 3) for s, c in zip(stacks, captions, strict=True)]
        sources = sources_of(stacks)
        self._links = [(s, target) for target, feeding in enumerate(sources) for s in feeding]
        spaces = [stack.size.space for stack in stacks]
        cells = (
            strip_cells(sources)
            if look.shape == "strip"
            else u_cells(sources, spaces, look.shape != "u")
        )
        groups = [stack.slabs[0].group for stack in stacks]
        widths: list[float] = [drawn.width for drawn in self._drawn]
        for number, group in enumerate(groups):
            if group and (not number or groups[number - 1] is not group):
                widths[number] = max(widths[number], 2 * ceil(width_of(_group_title(group)) / 2))
        framed = {number for number, group in enumerate(groups) if group}
        room = width - 2 * _MARGIN
        limit = room
        while True:
            self._slots = wrapped(cells, widths, limit if look.shape == "strip" else 1e9)
            self._grid = Grid(self._drawn, self._slots, self._links, widths, framed)
            # Tracks take room too, and how many there are depends on where the lines break.
            if self._grid.width <= room or look.shape != "strip" or limit < room / 2:
                break
            limit -= 30
        self.lines = max(slot.line for slot in self._slots) + 1
        columns = max(slot.column for slot in self._slots)
        gap = min(
            _WIDEST_GAPS[look.shape],
            COLUMN_GAP + (min(744, room) - self._grid.width) // max(1, columns),
        )
        if gap > COLUMN_GAP:
            self._grid = Grid(self._drawn, self._slots, self._links, widths, framed, gap)
        self._groups = groups
        title, facts = model_heading(context.scope, context.flow)
        self._title = title, shown_subtitle(facts, context.view)
        heading = heading_of(Panel(*self._title, (), ())) if has_heading(context.view) else ()
        self._heading = wrap(heading, max(self._grid.width, min(500, room)))
        self._top = _MARGIN + (len(self._heading) * LINE_HEIGHT + 10 if heading else 0)
        room = max(self._grid.width, min(_LEAST_WIDTH, room), widest(self._heading))
        entries = [] if "legend" in context.view.hide else legend_of(stacks)
        self._legend = set_legend(entries, room, Point(_MARGIN, self._top + self._grid.height + 14))
        rects = [text.rect for text in self._legend[1]]
        self.width = (
            ceil(max([self._grid.width, widest(self._heading), *(r.right for r in rects)]))
            + 2 * _MARGIN
        )
        self.height = (
            ceil(max([self._top + self._grid.height, *(r.bottom for r in rects)])) + _MARGIN
        )

    def finished(self) -> tuple[Panel, PlacedPanel]:
        """What the panel says, and where."""
        grid, top = self._grid, self._top
        frames: list[Frame] = []
        frame_of, placed_frames = {}, []
        for group, members in self._frames():
            frame_of.update(dict.fromkeys(members, len(frames)))
            is_first = self._groups.index(group) == members[0]
            frames.append(
                Frame(group.label, "", id=f"{group.label}{'' if is_first else members[0]}")
            )
            placed_frames.append(self._placed_frame(frames[-1], group, members))
        boxes: list[Box] = []
        placed = []
        for number, (stack, drawn) in enumerate(zip(self._stacks, self._drawn, strict=True)):
            box = box_of(stack, self._context)
            is_taken = any(other.id == box.id for other in boxes)
            boxes.append(
                replace(
                    box, frame=frame_of.get(number), id=f"{box.id}#{number}" if is_taken else box.id
                )
            )
            at = grid.centre(number)
            rect, polygons, texts = drawn.placed(
                Point(at.x + _MARGIN, at.y + top), grid.floor(number) + top
            )
            placed.append(
                PlacedBox(
                    boxes[-1].id,
                    "slabs",
                    rect,
                    box.family,
                    emphasis=box.emphasis,
                    polygons=polygons,
                    texts=texts,
                )
            )
        routes = tuple(
            Route(r.source, r.target, tuple(Point(x + _MARGIN, y + top) for x, y in r.points))
            for r in grid.routes([box.rect.moved(-_MARGIN, -top) for box in placed])
        )
        arrows = tuple(Arrow(*link) for link in self._links)
        swatches, words = self._legend
        return Panel(*self._title, tuple(boxes), arrows, tuple(frames)), PlacedPanel(
            self.width,
            self.height,
            tuple(placed),
            routes,
            tuple(moved_frame(frame, _MARGIN, top) for frame in placed_frames),
            (*set_lines(self._heading, _MARGIN, _MARGIN), *words),
            swatches,
            arrangement=f"maps {self._look.shape}",
        )

    def _frames(self) -> Iterator[tuple[Scope, list[int]]]:
        """A frame for each run of a group's stacks that stand side by side."""
        runs: dict[Slot, list[int]] = {}
        for number, slot in sorted(enumerate(self._slots), key=lambda each: each[1]):
            before = runs.get(slot._replace(column=slot.column - 1))
            if self._groups[number]:
                is_next = before and self._groups[before[0]] is self._groups[number]
                runs[slot] = before if before and is_next else []
                runs[slot].append(number)
        for first, members in {run[0]: run for run in runs.values()}.items():
            if group := self._groups[first]:
                yield group, members

    def _placed_frame(self, frame: Frame, group: Scope, members: list[int]) -> PlacedFrame:
        first, last = self._grid.cell(members[0]), self._grid.cell(members[-1])
        rect = Rect(
            first.x - FRAME_PAD,
            first.y - FRAME_PAD,
            last.right - first.x + 2 * FRAME_PAD,
            first.height + CAPTION_LINE + 3 * FRAME_PAD,
        )
        title = _group_title(group)
        place = Rect(first.x, first.bottom + FRAME_PAD, width_of(title), CAPTION_LINE)
        texts = (Text(title, place),) if place.width <= first.width else ()
        return PlacedFrame(
            frame.id, rect, texts, emphasis="highlight" if group.is_highlighted else ""
        )


def sources_of(stacks: Sequence[SlabStack]) -> list[list[int]]:
    """The positions of the stacks that feed each one."""
    numbers = {stack: number for number, stack in enumerate(stacks)}
    return [[numbers[source] for source in stack.sources] for stack in stacks]


def _group_title(group: Scope) -> Spans:
    note = [span(f" {shortened(group.note, 40)}", "muted")] if group.note else []
    return span(shortened(group.label, 40), "title"), *note
