"""The panels that a page shows at first, as one picture file."""

from collections.abc import Sequence
from html import escape
from math import ceil

from sphinx_modelgraph.draw.describe import describe
from sphinx_modelgraph.draw.dot import figure_digraph, heading_spans, note_lines
from sphinx_modelgraph.draw.palette import FILLS, STROKES
from sphinx_modelgraph.draw.svg import LINK, TEXT_STYLE, PanelSvg, panel_svg, text_element
from sphinx_modelgraph.layout.cards import Span, width_of
from sphinx_modelgraph.layout.fitting.page import COLUMN, FRAME, PANEL_GAP, SHRINK
from sphinx_modelgraph.view import Figure, Panel

PICTURE_FORMATS = ("svg", "pdf", "png", "dot")
_LINE = 17
# In inches: PDF readers and TeX refuse larger pages, and Cairo larger bitmaps.
_OPTIONS = {"pdf": {"size": "190,190"}, "png": {"dpi": "144", "size": "110,110"}}


def picture(figure: Figure, format: str, dot: str = "") -> bytes:
    """The picture in one of `PICTURE_FORMATS`."""
    if format == "svg":
        return _svg(figure, dot).encode()
    graph = figure_digraph(figure, dot)
    if format == "dot":
        return graph.source.encode()
    graph.attr(**_OPTIONS[format])
    return graph.pipe(format)


def _svg(figure: Figure, dot: str) -> str:
    """The overview, with the blocks in a column beside it if there is room, else below."""
    first, *blocks = (_titled(panel, dot) for panel in figure.panels[: figure.shown])
    side = max((block.width for block in blocks), default=0)
    is_beside = bool(blocks) and first.width + PANEL_GAP + side <= COLUMN / SHRINK + 4 * FRAME
    width = first.width + PANEL_GAP + side if is_beside else max(first.width, side)
    placed = [(first, 0.0 if is_beside else (width - first.width) / 2, 0.0)]
    y = 0.0 if is_beside else first.height + PANEL_GAP
    for block in blocks:
        x = width - (side + block.width) / 2 if is_beside else (width - block.width) / 2
        placed.append((block, x, y))
        y += block.height + PANEL_GAP
    bottom = max(top + part.height for part, _, top in placed)
    notes = note_lines(figure.notes, width)
    height = ceil(bottom + _LINE * len(notes)) + 4
    content = "".join(f'<g transform="translate({x:g} {y:g})">{p.body}</g>' for p, x, y in placed)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" {TEXT_STYLE}>'
        f"<desc>{escape(describe(figure))}</desc>"
        f'<rect width="100%" height="100%" fill="{FILLS["body"]}"/>'
        f"{content}{_centred(notes, width, bottom)}</svg>\n"
    )


def _titled(panel: Panel, dot: str) -> PanelSvg:
    """A panel with its title, notes and frame."""
    drawn = panel_svg(panel, dot)
    heading = heading_spans(panel)
    notes = note_lines(panel.notes, max(240, drawn.width))
    width = ceil(max(drawn.width, *map(width_of, [heading, *notes]))) + 2 * FRAME
    top = FRAME + _LINE + 6
    height = top + drawn.height + _LINE * len(notes) + FRAME
    frame = (
        f'<rect x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="8" fill="none" '
        f'stroke="{STROKES["accent"]}"/>'
    )
    body = (
        f"{frame * bool(panel.tag)}{_centred([heading], width, FRAME)}"
        f'<g transform="translate({(width - drawn.width) / 2:g} {top})">'
        f"{LINK.sub(lambda link: link[4], drawn.body)}</g>"
        f"{_centred(notes, width, top + drawn.height)}"
    )
    return PanelSvg(body, width, height)


def _centred(lines: Sequence[Sequence[Span]], width: float, top: float) -> str:
    return "".join(
        text_element(line, (width - width_of(line)) / 2, top + _LINE * number + 13)
        for number, line in enumerate(lines)
    )
