"""Makes the Drawing of a figure, in which panels that differ only in words share a picture."""

from itertools import groupby
from math import ceil

from sphinx_modelgraph.draw.describe import describe
from sphinx_modelgraph.draw.drawing import Drawing, DrawnPanel, PanelPicture, Rewording
from sphinx_modelgraph.draw.math_text import svg_pieces
from sphinx_modelgraph.draw.palette import INKS
from sphinx_modelgraph.draw.svg import page_svgs
from sphinx_modelgraph.graph import Graph, Symbol
from sphinx_modelgraph.layout.page.shared_layouts import share_layouts
from sphinx_modelgraph.layout.scene import PlacedPanel, Scene
from sphinx_modelgraph.layout.text.cards import FONTS, Span, card_of, width_of
from sphinx_modelgraph.typeset import Typeset
from sphinx_modelgraph.view import Figure
from sphinx_modelgraph.view.explore.flat import flat_details
from sphinx_modelgraph.view.figure import Box, Panel, Style
from sphinx_modelgraph.view.wording.text import printable


def draw_figure(figure: Figure, scene: Scene, graph: Graph, dot: str = "") -> Drawing:
    """Draw the page of `scene`, and lay out and draw the panels that open on request.

    `dot` names a system program to use for Graphviz.
    """
    pictures = list(scene.panels[: figure.shown])
    panels = {number: DrawnPanel(number) for number in range(figure.shown)}
    inner = figure.panels[figure.shown :] if figure.details else ()
    for placed, numbers in share_layouts(inner):
        for number in numbers:
            words = _rewordings(inner[number], inner[numbers[0]]) if number != numbers[0] else ()
            panels[figure.shown + number] = DrawnPanel(len(pictures), words)
        pictures.append(placed)
    backdrop, *svgs = page_svgs(scene, pictures, dot)
    details = figure.details or flat_details(figure, graph)
    keys = (part.symbol for part in details.parts if part.symbol)
    return Drawing(
        printable(figure.panels[0].title.text),
        tuple(map(_picture, pictures, svgs)),
        tuple(panel for _, panel in sorted(panels.items())),
        scene.places,
        backdrop if scene.ties or scene.texts else "",
        ceil(scene.width),
        ceil(scene.height),
        scene.scale,
        details,
        tuple(map(printable, figure.notes)),
        describe(figure),
        {key: graph.symbols.get(key, Symbol()) for key in keys} | figure.symbols,
        figure.warnings,
    )


def _picture(placed: PlacedPanel, svg: str) -> PanelPicture:
    return PanelPicture(
        svg,
        ceil(placed.width),
        ceil(placed.height),
        tuple(box.rect for box in placed.boxes),
        tuple(frame.rect for frame in placed.frames),
    )


def _rewordings(panel: Panel, drawn: Panel) -> tuple[Rewording, ...]:
    """What turns the picture of `drawn` into that of `panel`."""
    found = []
    for box, pair in enumerate(zip(panel.boxes, drawn.boxes, strict=True)):
        ours, theirs = _texts(pair[0], panel.style), _texts(pair[1], drawn.style)
        for text, (spans, before) in enumerate(zip(ours, theirs, strict=True)):
            if spans != before:
                found.append(Rewording(box, text, round(width_of(spans), 1), _pieces(spans)))
    return tuple(found)


def _texts(box: Box, style: Style) -> list[tuple[Span, ...]]:
    """The spans of each of a box's `text` elements."""
    sides = (side for line in card_of(box, style).lines for side in (line.left, line.right) if side)
    return [spans for spans in sides if any(span.text for span in spans)]


def _pieces(spans: tuple[Span, ...]) -> tuple[str, ...]:
    """Neighbouring spans that have no element of their own are one text node."""
    pieces: list[str] = []
    for bare, group in groupby(spans, _is_bare):
        texts = [text for span in group for text in _text_nodes(span)]
        pieces += ["".join(texts)] if bare and texts else texts
    return tuple(pieces)


def _text_nodes(span: Span) -> list[str]:
    if isinstance(span.text, Typeset):
        return [run.text for run in svg_pieces(span.text)]
    return [span.text] if span.text else []


def _is_bare(span: Span) -> bool:
    if isinstance(span.text, Typeset):
        return False
    return FONTS[span.role] == FONTS["plain"] and span.role not in INKS and not span.symbol
