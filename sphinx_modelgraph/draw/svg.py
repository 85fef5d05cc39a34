"""Graphviz's SVG of a panel, made ready for a page.

Marker colours become classes that a theme can restyle, and text is set into the cells that
Graphviz laid out. It is pinned to Arial's widths, so it fits whichever fonts a reader has.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from html import escape
from math import ceil
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from sphinx_modelgraph.draw.dot import cluster_spans, panel_digraph
from sphinx_modelgraph.draw.palette import FILLS, FONT_STACK, INKS, STROKES, TITLE_MARKER
from sphinx_modelgraph.engine import lay_out
from sphinx_modelgraph.layout.cards import FONTS, PADDING, Card, Span, width_of
from sphinx_modelgraph.layout.extent import CLUSTER_MARGIN, Extent, cards_of
from sphinx_modelgraph.view import Box, Frame, Panel
from sphinx_modelgraph.view.wording.text import printable

_SVG = "{http://www.w3.org/2000/svg}"
_NUMBER = re.compile(r"-?[\d.]+")
_FILL_NAMES = {colour: name for name, colour in FILLS.items()}
_STROKE_NAMES = {colour: name for name, colour in STROKES.items()}
_GEOMETRY = ("d", "points", "cx", "cy", "rx", "ry", "stroke-dasharray")
#: What every picture's text starts from.
TEXT_STYLE = f'font-family="{FONT_STACK}" font-size="12" fill="{INKS["plain"]}"'
#: Links are left open as `<a data-symbol="KEY">` and `<a data-panel="NUMBER" ...>`.
LINK = re.compile(r'<a data-(symbol|panel)="([^"]*)"([^>]*)>(.*?)</a>', re.DOTALL)


class PanelSvg(NamedTuple):
    """The content of a panel's `svg` element, and its size."""

    body: str
    width: int
    height: int


class _Bounds(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


def panel_svg(panel: Panel, dot: str = "") -> PanelSvg:
    """Lay out `panel`."""
    cards = cards_of(panel)
    root = _laid_out(panel_digraph(panel, cards).source, dot)
    canvas = root.find(f"{_SVG}g")
    assert canvas is not None
    clusters, titles, edges, nodes = [], [], [], {}
    for group in canvas.iterfind(f"{_SVG}g"):
        title, *shapes = group
        numbers = [int(number) for number in re.findall(r"\d+", title.text or "")]
        if group.get("class") == "node" and len(numbers) == 1:
            number = numbers[0]
            nodes[number] = _node(number, panel.boxes[number], cards[number], shapes)
        elif group.get("class") != "cluster":
            edges.append(
                f'<g class="edge" data-from="{numbers[0]}" data-to="{numbers[-1]}">'
                f"{''.join(_shape(shape, is_arrow=True) for shape in shapes)}</g>"
            )
        else:
            clusters.append(f'<g class="cluster">{_shape(shapes[0])}</g>')
            titles.append(_cluster_title(panel.frames[numbers[0]], shapes))
    *_, width, height = map(float, root.attrib["viewBox"].split())
    shift = re.search(r"translate\([^)]*\)", canvas.attrib["transform"])
    assert shift
    # Boxes come in running order, which is the order of the Tab key and of screen readers.
    content = "".join([*clusters, *edges, *titles, *(nodes[number] for number in sorted(nodes))])
    body = f'<g transform="{shift[0]}" {TEXT_STYLE}>{content}</g>'
    return PanelSvg(body, ceil(width), ceil(height))


def measure(panel: Panel, dot: str = "") -> Extent:
    """The size of the picture that `panel_svg` gives."""
    root = _laid_out(panel_digraph(panel, cards_of(panel)).source, dot)
    return Extent(*map(float, root.attrib["viewBox"].split()[2:]))


@lru_cache(maxsize=64)
def _laid_out(source: str, dot: str) -> Element:
    return ElementTree.fromstring(lay_out(source, "svg", dot))


def _node(number: int, box: Box, card: Card, shapes: list[Element]) -> str:
    bounds = _bounds(shapes[0])
    drawn = "".join(map(_shape, shapes))
    if box.opens is not None:
        label = escape(printable(f"Open {box.heading} {box.path}".strip()))
        drawn = f'<a data-panel="{box.opens}" aria-label="{label}">{drawn}</a>'
    top = (bounds.top + bounds.bottom - card.height) / 2
    texts = []
    for line in card.lines:
        baseline = top + line.height / 2 + 4.4
        if line.right is None:
            start = (bounds.left + bounds.right - width_of(line.left)) / 2
            texts.append(text_element(line.left, start, baseline))
        else:
            start = bounds.right - PADDING - width_of(line.right)
            texts.append(text_element(line.left, bounds.left + PADDING, baseline))
            texts.append(text_element(line.right, start, baseline))
        top += line.height
    tooltip = escape("\n".join(map(printable, box.tooltip)), quote=False)
    return (
        f'<g class="node mg-is-{box.family}" data-box="{number}"><title>{tooltip}</title>'
        f"{drawn}{' '.join(filter(None, texts))}</g>"
    )


def _cluster_title(cluster: Frame, shapes: list[Element]) -> str:
    """The title in the left corner and the path in the right, so that the main path runs free."""
    cell = _bounds(next(shape for shape in shapes if shape.get("fill") == TITLE_MARKER))
    title, path = cluster_spans(cluster)
    path = path._replace(text=path.text.strip())
    right = _bounds(shapes[0]).right - CLUSTER_MARGIN - width_of([path])
    texts = text_element([title], cell.left, cell.bottom), text_element([path], right, cell.bottom)
    # Where an edge does cross them, it passes behind a halo.
    halo = f'stroke="{FILLS["cluster"]}" stroke-width="4" paint-order="stroke"'
    return f'<g class="mg-halo" {halo}>{" ".join(texts)}</g>'


def text_element(spans: Sequence[Span], x: float, y: float) -> str:
    """One line of text that starts at `x` and is exactly as wide as it would be in Arial."""
    parts = []
    for text, role, symbol in spans:
        size, bold = FONTS[role]
        style = f' font-size="{size}"' * (size != 12) + ' font-weight="bold"' * bold
        if INKS[role] != INKS["plain"]:
            style += f' class="mg-{role}" fill="{INKS[role]}"'
        part = escape(text, quote=False)
        part = f"<tspan{style}>{part}</tspan>" if style else part
        parts.append(f'<a data-symbol="{escape(symbol)}">{part}</a>' if symbol else part)
    if not any(span.text for span in spans):
        return ""
    return (
        f'<text x="{x:.1f}" y="{y:.1f}" textLength="{width_of(spans):.1f}" '
        f'lengthAdjust="spacingAndGlyphs">{"".join(parts)}</text>'
    )


def _shape(shape: Element, is_arrow: bool = False) -> str:
    tag = shape.tag.removeprefix(_SVG)
    fill, stroke = (shape.get(key, "none") for key in ("fill", "stroke"))
    classes = []
    if fill != "none":
        classes.append("mg-tip" if is_arrow else f"mg-f-{_FILL_NAMES[fill]}")
    if stroke in _STROKE_NAMES:
        classes.append(f"mg-s-{_STROKE_NAMES[stroke]}")
    if tag == "polygon" and not is_arrow:
        left, top, right, bottom = _bounds(shape)
        tag = "rect"
        geometry = f'x="{left:g}" y="{top:g}" width="{right - left:g}" height="{bottom - top:g}"'
    else:
        geometry = " ".join(f'{k}="{v}"' for k, v in shape.attrib.items() if k in _GEOMETRY)
    outline = f' stroke="{stroke}"' if stroke in _STROKE_NAMES else ""
    return f'<{tag} class="{" ".join(classes)}" fill="{fill}"{outline} {geometry}/>'


def _bounds(shape: Element) -> _Bounds:
    if "cx" in shape.attrib:
        x, y, across, down = (float(shape.attrib[key]) for key in ("cx", "cy", "rx", "ry"))
        return _Bounds(x - across, y - down, x + across, y + down)
    numbers = [float(n) for n in _NUMBER.findall(shape.get("points") or shape.attrib["d"])]
    return _Bounds(min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2]))
