"""Graphviz's SVG of some marks, made ready for a page or a file.

Shapes are grouped by the mark that they belong to, and get classes that a theme can restyle. Text
is set here and not by Graphviz, which would place it by the fonts of the machine that builds.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from html import escape
from itertools import cycle
from operator import sub
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from sphinx_modelgraph.draw.marks import Mark, Paint, Patch, panel_marks, tie_mark
from sphinx_modelgraph.draw.math_text import math_svg
from sphinx_modelgraph.draw.palette import INKS, OPACITIES, THICK, colour_of, line_colour
from sphinx_modelgraph.draw.pinned import ENGINE, pinned_source, pinned_statements
from sphinx_modelgraph.draw.text_places import PlacedSpans, placed_spans
from sphinx_modelgraph.engine import lay_out
from sphinx_modelgraph.layout.scene import PlacedPanel, Point, Scene
from sphinx_modelgraph.layout.text.cards import FONTS, Span, width_of
from sphinx_modelgraph.typeset import Typeset
from sphinx_modelgraph.view.wording.text import printable

_SVG = "{http://www.w3.org/2000/svg}"
_NUMBER = re.compile(r"-?[\d.]+")
_DATA = {"node": ("box",), "cluster": ("frame",), "edge": ("from", "to"), "": ()}
_SHAPES = (f"{_SVG}path", f"{_SVG}polygon")
# A shape gets its own paint here, after Graphviz has drawn its outline.
_ANY_PAINT = Paint(stroke="border")


class _Path(NamedTuple):
    """Where an outline starts, in tenths of a pixel, and its relative steps from there."""

    x: int
    y: int
    steps: str


def page_svgs(scene: Scene, panels: Sequence[PlacedPanel], dot: str = "") -> list[str]:
    """The ties and notes of `scene`, and then each of `panels`, for a page with our CSS."""
    marks = [[tie_mark(scene)], *(panel_marks(p, f"p{n}") for n, p in enumerate(panels))]
    # Graphviz leaves out what lies off its page, and an inner panel may be larger than ours.
    width = max(scene.width, *(panel.width for panel in panels))
    height = max(scene.height, *(panel.height for panel in panels))
    bodies = SvgWriter("", {}).write(marks, width, height, dot)
    return [f'<g font-size="12">{body}</g>' for body in bodies]


class SvgWriter:
    """Writes marks. With a `theme` they carry its colours, and without one they have open links.

    `titles` are tooltips, and `names` the ids of elements, both by the mark's id. In a page, each
    text is exactly as wide as it would be in Arial, so it fits whichever fonts a reader has. In a
    file it is left free, so that it can be retyped.
    """

    def __init__(
        self, theme: str, titles: Mapping[str, str], names: Mapping[str, str] = {}
    ) -> None:
        self._theme, self._titles, self._names = theme, titles, names

    def write(
        self, pictures: Sequence[Sequence[Mark]], width: float, height: float, dot: str
    ) -> list[str]:
        """For each picture, a group for each of its marks that has something to show.

        Graphviz runs once for them all, and draws shapes of one size once.
        """
        marks = [mark for picture in pictures for mark in picture]
        outlines = list({(p.outline, p.is_curve): None for mark in marks for p in mark.patches})
        patches = tuple(Patch(outline, _ANY_PAINT, is_curve) for outline, is_curve in outlines)
        given = [Mark("", "", Point(0, 0), patches), *(m._replace(patches=()) for m in marks)]
        source = pinned_source(pinned_statements(given, width, height, blank=True))
        canvas = ElementTree.fromstring(lay_out(source, "svg", dot, ENGINE)).find(f"{_SVG}g")
        assert canvas is not None
        groups = {group.get("id"): group for group in canvas.iterfind(f"{_SVG}g")}
        # The first shape is the page itself, and the rest are the patches in their order.
        paths = dict(zip(outlines, _paths(canvas)[1:], strict=True))

        def group(mark: Mark) -> str:
            content = []
            for outline, paint, is_curve, place in mark.patches:
                x, y, steps = paths[outline, is_curve]
                x += round(10 * (mark.origin.x + place.x))
                y += round(10 * (mark.origin.y + place.y))
                content.append(self._shape(_Path(x, y, steps), paint))
            if mark.shaft:
                line, tip = _paths(groups[mark.id])
                content.append(self._shape(line, mark.shaft.paint, is_closed=False))
                content.append(self._shape(tip, Paint("tip", mark.shaft.paint.stroke)))
            content.append(" ".join(filter(None, map(self._text, placed_spans(mark)))))
            return f"{self._opening(mark)}{''.join(content)}</g>" if any(content) else ""

        return ["".join(map(group, picture)) for picture in pictures]

    def _opening(self, mark: Mark) -> str:
        classes = f"node mg-is-{mark.role}" if mark.kind == "node" else mark.kind
        data = (f' data-{k}="{n}"' for k, n in zip(_DATA[mark.kind], mark.numbers, strict=True))
        if title := self._titles.get(mark.id, ""):
            title = escape("\n".join(map(printable, title.splitlines())), quote=False)
        name = f' id="{self._names[mark.id]}"' if mark.id in self._names else ""
        start = f'<g class="{classes}"{"".join(data)}{name}>' if classes else "<g>"
        return f"{start}<title>{title}</title>" if title else start

    def _shape(self, path: _Path, paint: Paint, is_closed: bool = True) -> str:
        steps = f"M{_numbers(path.x, path.y)}{path.steps}{'z' if is_closed else ''}"
        return f'<path {_attributes(paint, self._theme)} d="{steps}"/>'

    def _text(self, placed: PlacedSpans) -> str:
        spans, x, baseline, anchor = placed
        if not (spans and any(span.text for span in spans)):
            return ""
        place = f'x="{round(x, 1):g}" y="{round(baseline, 1):g}"'
        if anchor != "start":
            place += f' text-anchor="{anchor}"'
        if not self._theme:
            place += f' textLength="{round(width_of(spans), 1):g}" lengthAdjust="spacingAndGlyphs"'
        return f"<text {place}>{''.join(map(self._span, spans))}</text>"

    def _span(self, span: Span) -> str:
        style = _text_style(span.role, self._theme)
        if isinstance(span.text, Typeset):
            text = math_svg(span.text, FONTS[span.role][0])
        else:
            text = escape(span.text, quote=False)
        text = f"<tspan{style}>{text}</tspan>" if style else text
        is_link = span.symbol and not self._theme
        return f'<a data-symbol="{escape(span.symbol)}">{text}</a>' if is_link else text


@cache
def _text_style(role: str, theme: str) -> str:
    size, bold = FONTS[role]
    style = f' font-size="{size}"' * (size != 12) + ' font-weight="bold"' * bold
    if role in INKS:
        style += f' class="mg-{role}"'
        style += f' fill="{colour_of(INKS[role], theme)}"' if theme else ""
    return style


@lru_cache(maxsize=256)
def _attributes(paint: Paint, theme: str) -> str:
    """The classes of a shape, and with a theme its colours too."""
    fill, stroke, effects = paint
    # A colour of the author's is the same in every theme, and so needs no class.
    is_own = fill.startswith("#")
    classes = ["mg-tip" if fill == "tip" else f"mg-f-{fill}"] if fill and not is_own else []
    classes += [f"mg-s-{stroke}"] * bool(stroke) + [f"mg-{effect}" for effect in effects]
    look = f' fill="{fill or "none"}"' if is_own or not fill else ""
    return f'class="{" ".join(classes)}"{_look(paint, theme) if theme else look}'


def _look(paint: Paint, theme: str) -> str:
    pen = line_colour(paint.stroke, theme) if paint.stroke else ""
    fill = pen if paint.fill == "tip" else paint.fill and colour_of(paint.fill, theme)
    look = f' fill="{fill or "none"}"' + f' stroke="{pen}"' * bool(pen)
    for effect in paint.effects:
        if effect in OPACITIES:
            look += f' fill-opacity="{OPACITIES[effect]}"'
        else:
            look += f' stroke-width="{THICK}"' if effect == "thick" else ' stroke-dasharray="5 2"'
    return look


def _paths(group: Element) -> list[_Path]:
    """The shapes that lie directly in a group."""
    paths = []
    for shape in group:
        if shape.tag in _SHAPES:
            text = shape.get("d") or shape.attrib["points"]
            # In tenths, so that the steps add up exactly.
            x, y, *rest = [round(10 * float(number)) for number in _NUMBER.findall(text)]
            offsets = tuple(map(sub, rest, cycle((x, y))))
            paths.append(_Path(x, y, _steps(offsets, "d" in shape.attrib)))
    return paths


@lru_cache(maxsize=1024)  # Arrowheads and short arrows come again and again.
def _steps(offsets: tuple[int, ...], is_curve: bool) -> str:
    """The way through points, from their start, with straight curves written as lines."""
    x = y = 0
    size, steps = 6 if is_curve else 2, []
    for start in range(0, len(offsets), size):
        moves = list(map(sub, offsets[start : start + size], cycle((x, y))))
        across, down = moves[-2:]
        x, y = x + across, y + down
        if is_curve and moves[:4] != [0, 0, across, down]:
            steps.append(f"c{_numbers(*moves)}")
        elif across and down:
            steps.append(f"l{_numbers(across, down)}")
        else:
            steps.append(f"h{_numbers(across)}" if across else f"v{_numbers(down)}")
    return "".join(steps)


@lru_cache(maxsize=4096)  # The same corners and heights come again and again.
def _numbers(*tenths: int) -> str:
    return " ".join([f"{n / 10:.1f}".removesuffix(".0") for n in tenths]).replace(" -", "-")
