"""From a Graph to the figure in the style `maps` that says the most and still fits."""

from collections import Counter
from collections.abc import Iterator

from sphinx_modelgraph.errors import ViewError
from sphinx_modelgraph.graph import Graph, Symbol
from sphinx_modelgraph.layout.fitting.smallest_size import too_small
from sphinx_modelgraph.layout.maps.cells import skip_levels
from sphinx_modelgraph.layout.maps.colours import coloured_maps
from sphinx_modelgraph.layout.maps.panel import MapLook, MapPanel, sources_of
from sphinx_modelgraph.layout.page.assembly import LEAST_NOTE_WIDTH, arrange_page
from sphinx_modelgraph.layout.page.sheet import room_of
from sphinx_modelgraph.layout.scene import Room, Scene
from sphinx_modelgraph.layout.text.headings import LINE_HEIGHT, wrap_notes
from sphinx_modelgraph.request import Size, ViewOptions
from sphinx_modelgraph.view.compose.notes import figure_notes
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import Figure
from sphinx_modelgraph.view.maps.slabs import slabs_of
from sphinx_modelgraph.view.maps.stacks import SlabStack, condensed, stacks_of
from sphinx_modelgraph.view.maps.steps import Opening, StepFinder

#: The height of a slide's figure, which a plain classifier keeps to.
STRIP_HEIGHT = 450
# Notes on the figure as a whole need some of the page.
_NOTES_HEIGHT = 130
_MOST_STACKS = 26
# More arrows than this for each stack make a tangle.
_MOST_ARROWS = 1.7
# The height of the largest slab in a strip of two lines.
_WRAPPED_SIDE = 76
# How far blocks are opened, and how many widths a stack may have, from the most telling down.
_STRIPS = (
    (Opening.CHAINS, 1),
    (Opening.CHAINS, 2),
    (Opening.STAGES, 1),
    (Opening.STAGES, 2),
    (Opening.STAGES, 99),
)
_US = ((Opening.CHAINS, 2), (Opening.CHAINS, 3), (Opening.BRANCHES, 3))
_Candidate = tuple[list[SlabStack], MapLook]


def maps_scene(graph: Graph, view: ViewOptions) -> tuple[Figure, Scene]:
    """The figure of `graph` as feature maps, and its Scene."""
    context = ViewContext(graph, view)
    notes = tuple(figure_notes(context))

    def at(size: Size | None) -> MapPanel | None:
        width, height = room_of(size)
        lines = wrap_notes(notes, min(width, LEAST_NOTE_WIDTH) - 6)
        foot = len(lines) * LINE_HEIGHT + 8 * bool(lines) if size else _NOTES_HEIGHT
        room = Room(width, height - foot)
        panel = _fitted(context, room)
        return panel if _fits(panel, room) or not size else None

    if not (fitted := at(view.size)):
        assert view.size
        raise too_small(view.size, lambda size: bool(at(size)))
    panel, placed = fitted.finished()
    keys = [panel.title.symbol, *(s.symbol for text in placed.texts for s in text.spans)]
    keys += (name.symbol for box in panel.boxes for name in box.title)
    keys += (s.symbol for box in placed.boxes for text in box.texts for s in text.spans)
    symbols = {key: graph.symbols.get(key, Symbol()) for key in keys if key}
    figure = Figure((panel,), 1, notes, tuple(context.warnings), symbols, size=view.size)
    return figure, arrange_page(figure, [coloured_maps(panel, placed, context.edits.colouring)])


def _fitted(context: ViewContext, room: Room) -> MapPanel:
    finder = StepFinder(context)
    slabs = {opening: slabs_of(finder, finder.steps(opening)) for opening in Opening}
    if not slabs[Opening.STAGES]:
        raise ViewError("The model makes no tensor to draw as a map. Use the style boxes.")
    plain = stacks_of(slabs[Opening.STAGES], 1, in_rows=True)
    levels = skip_levels(sources_of(plain), [stack.size.space for stack in plain])
    is_asked = context.view.depth not in (None, "auto") or bool(context.view.expand)
    most = 4 * _MOST_STACKS if is_asked else _MOST_STACKS
    strips = [stacks_of(slabs[opening], widths, in_rows=False) for opening, widths in _STRIPS]
    for stacks, look in _low_strips(strips, most) if levels < 2 else ():
        panel = MapPanel(stacks, context, look, room.width)
        low = Room(room.width, min(room.height, STRIP_HEIGHT))
        if _fits(panel, low) and panel.lines <= 1 + (look.tallest <= _WRAPPED_SIDE):
            return panel
    rows = [stacks_of(slabs[opening], widths, in_rows=True) for opening, widths in _US if levels]
    for stacks, look in _pages(rows, strips, most):
        if _fits(panel := MapPanel(stacks, context, look, room.width), room):
            break
    return panel


def _low_strips(choices: list[list[SlabStack]], most: int) -> Iterator[_Candidate]:
    """The ways to make a low strip: in one line if it can be, and else in two."""
    tidy = [stacks for stacks in choices if _is_tidy(stacks, most)]
    for stacks in (each for each in choices[:-1] if each in tidy):
        yield stacks, MapLook("strip", 140, 28, True)
        yield stacks, MapLook("strip", 140, 16, True)
        yield stacks, MapLook("strip", 120, 11, True)
        yield stacks, MapLook("strip", 110, 10, False)
    for stacks in tidy:
        yield stacks, MapLook("strip", _WRAPPED_SIDE, 13, True)
        yield stacks, MapLook("strip", 60, 9, False)
    # Towers are not squeezed for the sake of height, and neither is what an option has opened.
    is_plain = sum(not stack.sources for stack in choices[-1]) == 1 and most == _MOST_STACKS
    for count in (22, 18) if is_plain else ():
        stacks = condensed(choices[-1], count)
        yield stacks, MapLook("strip", 120, 16, True)
        yield stacks, MapLook("strip", 60, 9, False)


def _pages(
    rows: list[list[SlabStack]], strips: list[list[SlabStack]], most: int
) -> Iterator[_Candidate]:
    """The ways to fill a page, down to a few stacks in a strip, which always fit."""
    for stacks in _ever_fewer(rows, most, in_rows=True) if rows else ():
        yield stacks, MapLook("u", 90, 12, False)
        yield stacks, MapLook("steep u", 90, 14, True)
        yield stacks, MapLook("steep u", 64, 9, False)
    for stacks in _ever_fewer(strips, most, in_rows=False):
        yield stacks, MapLook("strip", 80, 12, True)
        yield stacks, MapLook("strip", 56, 9, False)
    yield condensed(strips[-1], 7), MapLook("strip", 56, 9, False)


def _ever_fewer(
    choices: list[list[SlabStack]], most: int, in_rows: bool
) -> Iterator[list[SlabStack]]:
    yield from (stacks for stacks in choices if _is_tidy(stacks, most))
    stacks = choices[-1]
    for count in (most, 22, 19, 16, 13, 10, 7):
        if _is_tidy(stacks := condensed(stacks, count, in_rows), most):
            yield stacks


def _fits(panel: MapPanel, room: Room) -> bool:
    return panel.width <= room.width and panel.height <= room.height


def _is_tidy(stacks: list[SlabStack], most: int) -> bool:
    # Arrows from one source share a track, so a wide fan tangles no more than a narrow one.
    fans = Counter(source for stack in stacks for source in stack.sources)
    arrows = sum(min(fan, 2) for fan in fans.values())
    return len(stacks) <= most and arrows <= _MOST_ARROWS * len(stacks)
