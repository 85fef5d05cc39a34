"""One panel with coordinates: its diagram, under its heading and above its notes."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from sphinx_modelgraph.layout.arrangements.diagram import Diagram, moved_text
from sphinx_modelgraph.layout.arrangements.operand_arrows import parted, width_for
from sphinx_modelgraph.layout.arrangements.side_groups import arrange_with_side_groups, main_part
from sphinx_modelgraph.layout.arrangements.spine import arrange_spine
from sphinx_modelgraph.layout.arrangements.strips import wrap_strip
from sphinx_modelgraph.layout.arrangements.u_levels import arrange_levels, could_have_levels
from sphinx_modelgraph.layout.arrangements.upwards import upwards
from sphinx_modelgraph.layout.scene import WIDEST, PlacedBox, PlacedFrame, PlacedPanel, Rect
from sphinx_modelgraph.layout.text.cards import Card, card_of, width_of
from sphinx_modelgraph.layout.text.headings import (
    LINE_HEIGHT,
    heading_of,
    set_lines,
    widest,
    wrap,
    wrap_notes,
)
from sphinx_modelgraph.view.figure import Box, Name, Panel

# The room between a panel's edge and its contents, with a border and without.
_MARGIN, _BARE_MARGIN = 10, 3
_TEXT_GAP = 9
# A heading or a note widens a slim panel up to this, and then wraps.
_TEXT_WIDTH = 250


@lru_cache(maxsize=256)
def place_panel(
    panel: Panel,
    *,
    is_overview: bool = False,
    width: float = 0,
    least_widths: tuple[int, ...] = (),
) -> PlacedPanel:
    """Lay out `panel`, within `width` or its own room if it can be.

    All but the overview have a border.

    `least_widths` has a width for each box, to leave room for other text than its own.
    """
    margin = _BARE_MARGIN if is_overview else _MARGIN
    room = (width or panel.room or WIDEST) - 2 * margin
    cards = [card_of(box, panel.style) for box in panel.boxes]
    wanted_widths = [(box, width_for(a.label)) for a in panel.arrows if a.label for box in a[:2]]
    for index, least in [*enumerate(least_widths), *wanted_widths]:
        if least > (card := cards[index]).width != card.height:
            cards[index] = Card(card.lines, least, card.height)
    sizes = tuple([Card((), card.width, card.height) for card in cards])
    diagram, bounds = _diagram(_skeleton(panel), sizes, room)

    title = heading_of(panel) if panel.has_heading else ()
    wanted = _TEXT_WIDTH if panel.notes else min(_TEXT_WIDTH, width_of(title) + 1)
    text_width = max(bounds.width, min(wanted, room))
    heading, notes = wrap(title, text_width), wrap_notes(panel.notes, text_width)
    inner = max(bounds.width, widest([*heading, *notes]))
    top = margin + len(heading) * LINE_HEIGHT + _TEXT_GAP * bool(heading)
    diagram = diagram.moved(margin + (inner - bounds.width) // 2 - bounds.x, top - bounds.y)
    bottom = top + bounds.height + _TEXT_GAP * bool(notes)
    frames = (replace(at, id=f.id) for f, at in zip(panel.frames, diagram.frames, strict=True))
    return PlacedPanel(
        inner + 2 * margin,
        bottom + len(notes) * LINE_HEIGHT + margin,
        tuple(
            _placed_box(*each, panel.is_paper)
            for each in zip(panel.boxes, cards, diagram.boxes, strict=True)
        ),
        diagram.routes,
        tuple(map(_in_black, frames) if panel.is_paper else frames),
        (*set_lines(heading, margin, margin), *diagram.texts, *set_lines(notes, margin, bottom)),
        border="" if is_overview else "frame",
        arrangement=diagram.arrangement,
    )


def widened(panel: PlacedPanel, width: float) -> PlacedPanel:
    """The same panel in a wider border, with its diagram in the middle."""
    dx = (width - panel.width) // 2
    if panel.polygons or not dx:
        return replace(panel, width=width)
    diagram = Diagram("", tuple(box.rect for box in panel.boxes), panel.routes, panel.frames)
    diagram = diagram.moved(dx, 0)
    return replace(
        panel,
        width=width,
        boxes=tuple(replace(b, rect=r) for b, r in zip(panel.boxes, diagram.boxes, strict=True)),
        routes=diagram.routes,
        frames=diagram.frames,
        # The heading and the notes stay at the margin.
        texts=tuple(moved_text(text, dx * (text.rect.x > _MARGIN), 0) for text in panel.texts),
    )


def _skeleton(panel: Panel) -> Panel:
    """What arrangements read of a panel. Panels that agree in it and in sizes share a diagram."""
    # Of shapes, it only matters which are equal, and which are scalars.
    shapes: dict[tuple[str, ...], tuple[str, ...]] = {("scalar",): ("scalar",)}
    has_resolutions = could_have_levels(main_part(panel))
    boxes = [
        Box(
            box.form,
            box.family,
            (),
            repeat=box.repeat,
            results=shapes.setdefault(box.results, (str(len(shapes)),)),
            frame=box.frame,
            resolution=box.resolution if has_resolutions or box.is_at_side else (),
            note=box.note,
            emphasis=box.emphasis,
            is_at_side=box.is_at_side,
        )
        for box in panel.boxes
    ]
    frames = tuple(frame._replace(id="") for frame in panel.frames)
    bare = Panel(Name(""), "", tuple(boxes), panel.arrows, frames)
    return replace(bare, direction=panel.direction, style=panel.style)


@lru_cache(maxsize=256)
def _diagram(panel: Panel, cards: Sequence[Card], room: float) -> tuple[Diagram, Rect]:
    """The diagram of a panel, and its bounds."""
    diagram = parted(arrange_with_side_groups(panel, cards, room, _arranged))
    # A U has no one direction, and stays as it is.
    if panel.direction == "BT" and diagram.arrangement != "levels":
        diagram = upwards(diagram)
    return diagram, diagram.bounds()


def _arranged(panel: Panel, cards: Sequence[Card], width: float) -> Diagram:
    """The arrangement that suits the panel's graph, or another if only that keeps the width."""
    levels = arrange_levels(panel, cards, width)
    if levels and levels.bounds().width <= width:
        return levels
    spine = arrange_spine(panel, cards, width)
    if panel.direction == "LR":
        spine = wrap_strip(spine, width)
    return levels if levels and levels.bounds().width <= spine.bounds().width else spine


def _in_black(frame: PlacedFrame) -> PlacedFrame:
    """The frame with its count in the colour of titles, as a paper has it."""
    texts = (
        replace(
            text,
            spans=tuple(s._replace(role="title") if s.role == "repeat" else s for s in text.spans),
        )
        for text in frame.texts
    )
    return replace(frame, texts=tuple(texts))


def _placed_box(box: Box, card: Card, rect: Rect, is_paper: bool) -> PlacedBox:
    plain = "edge" if is_paper else "border"
    border = "alert" if box.is_alarming else "accent" if box.tag else plain
    if is_paper and box.family in ("input", "output") and not (box.emphasis or box.colour):
        return PlacedBox(box.id, "words", rect, box.family, card.lines)
    placed = PlacedBox(
        box.id, "pill", rect, box.family, card.lines, border, box.emphasis, is_dashed=box.is_frozen
    )
    if box.form in ("card", "entry"):
        return replace(placed, shape=box.form)
    return replace(placed, shape="circle") if rect.width == rect.height else placed
