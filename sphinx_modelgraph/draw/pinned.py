"""Marks as DOT in which everything has its place, for Graphviz's `nop2` engine.

Boxes are nodes with HTML-table labels, arrows are edges, and frames are clusters. Their shapes are
in the graph's `_background`, since Graphviz has only one radius for corners and cannot round half
of a cell. Its y grows upwards, so each y is written negated, and comes out in SVG as it was.
"""

from collections.abc import Iterable, Iterator, Sequence

from sphinx_modelgraph.draw.marks import TIP, Mark, Paint, Patch
from sphinx_modelgraph.draw.math_text import math_xdot
from sphinx_modelgraph.draw.palette import FONT, INKS, OPACITIES, THICK, colour_of, line_colour
from sphinx_modelgraph.draw.tables import table_label
from sphinx_modelgraph.draw.text_places import placed_spans
from sphinx_modelgraph.layout.scene import Point, Rect
from sphinx_modelgraph.layout.text.cards import FONTS, PADDING, Line, has_math, width_of
from sphinx_modelgraph.request.css_colours import as_hex

ENGINE = "nop2"
# Graphviz refuses a string of 16 kB, but joins shorter ones.
_LONGEST_STRING = 8000


def pinned_statements(
    marks: Sequence[Mark],
    width: float,
    height: float,
    theme: str = "light",
    blank: bool = False,
    zoom: float = 1,
) -> list[str]:
    """The body of the graph. A `blank` one has no text, so no font can affect it."""
    patches = " ".join(_patch(p, mark.origin, theme) for mark in marks for p in mark.patches)
    pieces = [patches[i : i + _LONGEST_STRING] for i in range(0, len(patches), _LONGEST_STRING)]
    if not blank:
        pieces += (step.replace('"', r"\"") for mark in marks for step in _typeset(mark, theme))
    background = " +\n".join(f'"{piece}"' for piece in pieces) or '""'
    statements = [
        f"graph [layout={ENGINE} notranslate=true overlap=true splines=true pad=0 margin=0 "
        f'bgcolor="{colour_of("body", theme)}" bb="0,{-height:g},{width:g},0" '
        f'viewport="{width * zoom:g},{height * zoom:g},{zoom:g},{width / 2:g},{-height / 2:g}"]',
        f"graph [_background={background}]",
        f'node [shape=plain fontname={FONT} label=""]',
        f"edge [arrowsize={TIP / 10}]",
    ]
    for mark in marks:
        statements += _statements(mark, theme, blank)
    return [f"\t{statement}\n" for statement in statements]


def pinned_source(statements: Iterable[str]) -> str:
    """The whole graph."""
    return f"digraph model {{\n{''.join(statements)}}}\n"


def _statements(mark: Mark, theme: str, blank: bool) -> Iterator[str]:
    def node(name: str, rect: Rect, lines: Sequence[Line]) -> str:
        middle = _places([rect.centre], mark.origin)
        if blank and lines:
            lines = [Line((), None, sum(line.height for line in lines))]
        else:
            lines = list(map(_without_math, lines))
        label = table_label(lines, int(rect.width), theme=theme) if lines else '""'
        return f'{name} [id={name} pos="{middle}" label={label}]'

    if mark.kind == "node":
        yield node(mark.id, mark.rect, mark.lines)
    elif mark.kind == "cluster":
        corners = Point(mark.rect.x, mark.rect.bottom), Point(mark.rect.right, mark.rect.y)
        bounds = _places(corners, mark.origin).replace(" ", ",")
        look = "peripheries=0 bgcolor=transparent"
        yield f'subgraph cluster_{mark.id} {{ graph [id={mark.id} bb="{bounds}" {look}] }}'
    elif shaft := mark.shaft:
        points = _places((shaft.tip, *shaft.points), mark.origin)
        look = f'color="{line_colour(shaft.paint.stroke, theme)}"'
        look += " style=dashed" * ("dashed" in shaft.paint.effects)
        yield f'{shaft.source} -> {shaft.target} [id={mark.id} pos="e,{points}" {look}]'
    for number, text in enumerate(() if blank else mark.texts):
        x, y, width, height = text.rect
        padded = Rect(x - PADDING, y, width + 2 * PADDING + 1, height)
        yield node(f"{mark.id}t{number}", padded, [Line(text.spans, (), int(height))])


def _without_math(line: Line) -> Line:
    """A line without the text that `_typeset` sets."""
    left = () if has_math(line.left) else line.left
    return line._replace(left=left, right=() if has_math(line.right or ()) else line.right)


def _typeset(mark: Mark, theme: str) -> Iterator[str]:
    """The lines of a mark that hold mathematics, in the xdot language."""
    for placed in placed_spans(mark):
        if not has_math(placed.spans):
            continue
        x = placed.left
        for span in placed.spans:
            ink = colour_of(INKS.get(span.role, "text"), theme)
            steps = math_xdot(span.text, *FONTS[span.role], ink, x, -placed.baseline)
            yield from (f" {step} " for step in steps)
            x += width_of([span])


def _patch(patch: Patch, origin: Point, theme: str) -> str:
    """One shape in the xdot language: its pen, its fill and its points."""
    fill, stroke, effects = patch.paint
    pen = line_colour(stroke, theme) if stroke else "transparent"
    width = f"setlinewidth({THICK if 'thick' in effects else 1})"
    dashes = "dashed" if "dashed" in effects else "solid"
    settings = [
        ("S", dashes),
        ("S", width),
        ("c", pen),
        *[("C", _fill(patch.paint, theme))] * bool(fill),
    ]
    operation = ("b" if fill else "B") if patch.is_curve else ("P" if fill else "p")
    points = _places(patch.outline, patch.moved(origin).place, " ")
    start = " ".join(f"{name} {len(value)} -{value}" for name, value in settings)
    return f"{start} {operation} {len(patch.outline)} {points}"


def _fill(paint: Paint, theme: str) -> str:
    if not paint.fill:
        return ""
    colour = colour_of(paint.fill, theme)
    shares = [OPACITIES[effect] for effect in paint.effects if effect in OPACITIES]
    return f"{as_hex(colour)}{round(255 * shares[0]):02x}" if shares else colour


def _places(points: Iterable[Point], origin: Point, separator: str = ",") -> str:
    left, top = origin
    return " ".join([f"{x + left:.1f}{separator}{-y - top:.1f}" for x, y in points])
