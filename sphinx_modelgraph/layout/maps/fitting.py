"""From a Graph to the figure in the style `maps` that says the most and still fits."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from sphinx_modelgraph.errors import ViewError
from sphinx_modelgraph.graph import Graph, Symbol
from sphinx_modelgraph.layout.maps.cells import is_u_shaped
from sphinx_modelgraph.layout.maps.panel import MapLook, MapPanel, sources_of
from sphinx_modelgraph.layout.page import arrange_page
from sphinx_modelgraph.layout.scene import TALLEST, WIDEST, Scene
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.compose.notes import figure_notes
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import Figure
from sphinx_modelgraph.view.maps.slabs import Slab, slabs_of
from sphinx_modelgraph.view.maps.stacks import Stack, condensed, stacks_of
from sphinx_modelgraph.view.maps.steps import StepFinder

#: The height of a slide's figure, which a plain classifier keeps to.
STRIP_HEIGHT = 450
# Notes on the figure as a whole need some of the page.
_PAGE_HEIGHT = TALLEST - 130
_MOST_STACKS = 26
# More arrows than this for each stack make a tangle.
_MOST_ARROWS = 1.7
_Candidate = tuple[list[Stack], MapLook]


def maps_scene(graph: Graph, view: ViewOptions) -> tuple[Figure, Scene]:
    """The figure of `graph` as feature maps, and its Scene."""
    context = ViewContext(graph, view)
    panel, placed = _fitted(context).finished()
    keys = [panel.title.symbol, *(s.symbol for text in placed.texts for s in text.spans)]
    keys += (name.symbol for box in panel.boxes for name in box.title)
    keys += (s.symbol for box in placed.boxes for text in box.texts for s in text.spans)
    symbols = {key: graph.symbols.get(key, Symbol()) for key in keys if key}
    figure = Figure((panel,), 1, tuple(figure_notes(context)), tuple(context.warnings), symbols)
    return figure, arrange_page(figure, [placed])


def _fitted(context: ViewContext) -> MapPanel:
    finder = StepFinder(context)

    @cache
    def slabs(opens_chains: bool) -> list[Slab]:
        return slabs_of(finder, finder.steps(opens_chains))

    if not slabs(True):
        raise ViewError("The model makes no tensor to draw as a map. Use the style boxes.")
    plain = stacks_of(slabs(True), 1, in_rows=True)
    is_u = is_u_shaped(sources_of(plain), [stack.size.space for stack in plain])
    details = (
        ((True, 2), (True, 3), (False, 3))
        if is_u
        else ((True, 1), (True, 2), (False, 2), (False, 99))
    )
    choices = [stacks_of(slabs(chains), widths, is_u) for chains, widths in details]
    is_asked = context.view.depth not in (None, "auto") or bool(context.view.expand)
    most = 4 * _MOST_STACKS if is_asked else _MOST_STACKS
    tidy = [stacks for stacks in choices if _is_tidy(stacks, most)]
    if not is_u:
        for stacks, look in _strips(tidy):
            panel = MapPanel(stacks, context, look)
            if _fits(panel, STRIP_HEIGHT) and (panel.lines == 1 or look.tallest < 80):
                return panel
    panels = (MapPanel(s, context, look) for s, look in _pages(tidy, choices[-1], is_u, most))
    for panel in panels:
        if _fits(panel, _PAGE_HEIGHT):
            break
    return panel


def _strips(choices: list[list[Stack]]) -> Iterator[_Candidate]:
    """The ways to make a low strip: in one line if it can be, and else in two."""
    for stacks in choices[:2]:
        yield stacks, MapLook("strip", 140, 28, True)
        yield stacks, MapLook("strip", 140, 16, True)
        yield stacks, MapLook("strip", 120, 11, True)
        yield stacks, MapLook("strip", 110, 10, False)
    for stacks in choices:
        yield stacks, MapLook("strip", 76, 13, True)
        yield stacks, MapLook("strip", 60, 9, False)
    for most in (20, 17) if choices and _is_chain(choices[-1]) else ():
        yield condensed(choices[-1], most), MapLook("strip", 60, 9, False)


def _pages(
    tidy: list[list[Stack]], least: list[Stack], is_u: bool, most: int
) -> Iterator[_Candidate]:
    """The ways to fill a page, down to a few stacks in a strip, which always fit."""

    def shorter() -> Iterator[list[Stack]]:
        yield from tidy
        stacks = least
        for count in (most, 22, 19, 16, 13, 10, 7):
            if _is_tidy(stacks := condensed(stacks, count), most):
                yield stacks

    for stacks in shorter() if is_u else ():
        yield stacks, MapLook("u", 90, 12, False)
        yield stacks, MapLook("steep u", 90, 14, True)
        yield stacks, MapLook("steep u", 64, 9, False)
    for stacks in shorter():
        yield stacks, MapLook("strip", 80, 12, True)
        yield stacks, MapLook("strip", 56, 9, False)
    yield condensed(least, 7), MapLook("strip", 56, 9, False)


def _fits(panel: MapPanel, height: float) -> bool:
    return panel.width <= WIDEST and panel.height <= height


def _is_tidy(stacks: list[Stack], most: int) -> bool:
    # Arrows from one source share a track, so a wide fan tangles no more than a narrow one.
    fans = Counter(source for stack in stacks for source in stack.sources)
    arrows = sum(min(fan, 2) for fan in fans.values())
    return len(stacks) <= most and arrows <= _MOST_ARROWS * len(stacks)


def _is_chain(stacks: list[Stack]) -> bool:
    return all(len(stack.sources) <= 1 for stack in stacks)
