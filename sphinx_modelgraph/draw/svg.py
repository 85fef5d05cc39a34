"""Graphviz's SVG of some marks, made ready for a page or a file.

Shapes are grouped by the mark that they belong to, and get classes that a theme can restyle. Text
is set here and not by Graphviz, which would place it by the fonts of the machine that builds.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from html import escape
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from sphinx_modelgraph.draw.marks import Mark, Paint, panel_marks, tie_mark
from sphinx_modelgraph.draw.math_text import math_svg
from sphinx_modelgraph.draw.palette import INKS, OPACITIES, THICK, colour_of, line_colour
from sphinx_modelgraph.draw.pinned import ENGINE, pinned_source, pinned_statements
from sphinx_modelgraph.draw.text_places import PlacedSpans, placed_spans
from sphinx_modelgraph.engine import lay_out
from sphinx_modelgraph.layout.scene import PlacedPanel, Scene
from sphinx_modelgraph.layout.text.cards import FONTS, Span, width_of
from sphinx_modelgraph.typeset import Typeset
from sphinx_modelgraph.view.wording.text import printable

#: Links are left open, as `<a data-symbol="KEY">`.
LINK = re.compile(r'<a data-symbol="([^"]*)">(.*?)</a>', re.DOTALL)
_SVG = "{http://www.w3.org/2000/svg}"
_NUMBER = re.compile(r"-?[\d.]+")
_DATA = {"node": ("box",), "cluster": ("frame",), "edge": ("from", "to"), "": ()}


def panel_svg(panel: PlacedPanel, dot: str = "", titles: Sequence[str] = ()) -> str:
    """The content of one panel's `svg` element, for a page that has the palette's CSS.

    `titles` are the tooltips of its boxes.
    """
    named = {f"b{number}": title for number, title in enumerate(titles)}
    marks = panel_marks(panel)
    body = SvgWriter("", named).write(marks, panel.width, panel.height, dot)
    return f'<g font-size="12">{body}</g>'


def ties_svg(scene: Scene, dot: str = "") -> str:
    """The ties and notes of the page, in the same form as `panel_svg`."""
    body = SvgWriter("", {}).write([tie_mark(scene)], scene.width, scene.height, dot)
    return f'<g font-size="12">{body}</g>'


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

    def write(self, marks: Sequence[Mark], width: float, height: float, dot: str) -> str:
        """A group for each of `marks` that has something to show."""
        source = pinned_source(pinned_statements(marks, width, height, blank=True))
        canvas = ElementTree.fromstring(lay_out(source, "svg", dot, ENGINE)).find(f"{_SVG}g")
        assert canvas is not None
        groups = {group.get("id"): group for group in canvas.iterfind(f"{_SVG}g")}
        # The first shape is the page itself, and the rest are the patches in their order.
        shapes = iter(_shapes(canvas)[1:])
        parts = []
        for mark in marks:
            content = [self._shape(next(shapes), patch.paint) for patch in mark.patches]
            if mark.shaft:
                line, tip = _shapes(groups[mark.id])
                content.append(self._shape(line, mark.shaft.paint, is_closed=False))
                content.append(self._shape(tip, Paint("tip", mark.shaft.paint.stroke)))
            content.append(" ".join(filter(None, map(self._text, placed_spans(mark)))))
            if any(content):
                parts.append(f"{self._opening(mark)}{''.join(content)}</g>")
        return "".join(parts)

    def _opening(self, mark: Mark) -> str:
        classes = f"node mg-is-{mark.role}" if mark.kind == "node" else mark.kind
        data = (f' data-{k}="{n}"' for k, n in zip(_DATA[mark.kind], mark.numbers, strict=True))
        lines = self._titles.get(mark.id, "").splitlines()
        title = escape("\n".join(map(printable, lines)), quote=False)
        name = f' id="{self._names[mark.id]}"' if mark.id in self._names else ""
        start = f'<g class="{classes}"{"".join(data)}{name}>' if classes else "<g>"
        return f"{start}<title>{title}</title>" if title else start

    def _shape(self, shape: Element, paint: Paint, is_closed: bool = True) -> str:
        fill, stroke, effects = paint
        # A colour of the author's is the same in every theme, and so needs no class.
        is_own = fill.startswith("#")
        classes = ["mg-tip" if fill == "tip" else f"mg-f-{fill}"] if fill and not is_own else []
        classes += [f"mg-s-{stroke}"] * bool(stroke) + [f"mg-{effect}" for effect in effects]
        look = f' fill="{fill or "none"}"' if is_own or not fill else ""
        look = self._look(paint) if self._theme else look
        return f'<path class="{" ".join(classes)}"{look} d="{_short_path(shape, is_closed)}"/>'

    def _look(self, paint: Paint) -> str:
        pen = line_colour(paint.stroke, self._theme) if paint.stroke else ""
        fill = pen if paint.fill == "tip" else paint.fill and colour_of(paint.fill, self._theme)
        look = f' fill="{fill or "none"}"' + f' stroke="{pen}"' * bool(pen)
        for effect in paint.effects:
            if effect in OPACITIES:
                look += f' fill-opacity="{OPACITIES[effect]}"'
            else:
                look += (
                    f' stroke-width="{THICK}"' if effect == "thick" else ' stroke-dasharray="5 2"'
                )
        return look

    def _text(self, placed: PlacedSpans) -> str:
        spans, x, baseline, anchor = placed
        if not any(span.text for span in spans):
            return ""
        place = f'x="{round(x, 1):g}" y="{round(baseline, 1):g}"'
        if anchor != "start":
            place += f' text-anchor="{anchor}"'
        if not self._theme:
            place += f' textLength="{round(width_of(spans), 1):g}" lengthAdjust="spacingAndGlyphs"'
        return f"<text {place}>{''.join(map(self._span, spans))}</text>"

    def _span(self, span: Span) -> str:
        size, bold = FONTS[span.role]
        style = f' font-size="{size}"' * (size != 12) + ' font-weight="bold"' * bold
        if span.role in INKS:
            style += f' class="mg-{span.role}"'
            style += f' fill="{colour_of(INKS[span.role], self._theme)}"' if self._theme else ""
        if isinstance(span.text, Typeset):
            text = math_svg(span.text, size)
        else:
            text = escape(span.text, quote=False)
        text = f"<tspan{style}>{text}</tspan>" if style else text
        is_link = span.symbol and not self._theme
        return f'<a data-symbol="{escape(span.symbol)}">{text}</a>' if is_link else text


def _shapes(group: Element) -> list[Element]:
    return [child for child in group if child.tag in (f"{_SVG}path", f"{_SVG}polygon")]


def _short_path(shape: Element, is_closed: bool) -> str:
    """The outline of `shape` in relative steps, with straight curves written as lines."""
    is_curve = "d" in shape.attrib
    # In tenths, so that the steps add up exactly.
    numbers = [
        round(10 * float(n)) for n in _NUMBER.findall(shape.get("d") or shape.attrib["points"])
    ]
    x, y = numbers[:2]
    size = 6 if is_curve else 2
    steps = [f"M{_numbers(x, y)}"]
    for start in range(2, len(numbers), size):
        moves = [n - (y if i % 2 else x) for i, n in enumerate(numbers[start : start + size])]
        across, down = moves[-2:]
        x, y = x + across, y + down
        if is_curve and moves[:4] != [0, 0, across, down]:
            steps.append(f"c{_numbers(*moves)}")
        elif across and down:
            steps.append(f"l{_numbers(across, down)}")
        else:
            steps.append(f"h{_numbers(across)}" if across else f"v{_numbers(down)}")
    return "".join(steps) + "z" * is_closed


@lru_cache(maxsize=4096)  # The same corners and heights come again and again.
def _numbers(*tenths: int) -> str:
    return " ".join([f"{n / 10:.1f}".removesuffix(".0") for n in tenths]).replace(" -", "-")
