r"""The page of a Scene as a `tikzpicture` to `\input`, for an author to edit.

Colours, styles and a few commands stand at the top. Boxes are named nodes and arrows are paths
between them, so a box can be moved by its one coordinate. No TikZ library is needed.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import floor
from textwrap import wrap

from sphinx_modelgraph.draw.describe import describe
from sphinx_modelgraph.draw.editable import Connector, Shape, editable_page, radius_of
from sphinx_modelgraph.draw.latex_text import latex_text
from sphinx_modelgraph.draw.marks import Paint, Patch
from sphinx_modelgraph.draw.palette import INKS, OPACITIES, THICK, colour_of, line_colour
from sphinx_modelgraph.draw.text_places import BASELINE
from sphinx_modelgraph.layout.scene import POINTS_PER_PIXEL, Point, Rect, Scene, Text
from sphinx_modelgraph.layout.text.cards import FONTS, PADDING, Line, Span
from sphinx_modelgraph.request.css_colours import as_hex
from sphinx_modelgraph.typeset import Typeset
from sphinx_modelgraph.view import Figure

# All lengths in the file are in `\mgunit`, of which the smallest text is 12 high.
_COMMANDS = r"""
% \mgfit{width}{text} narrows a text by up to a quarter if the document's font is too wide for it.
\def\mgfit#1#2{\setbox0\hbox{#2}\dimen0=#1\mgunit\ifdim\wd0>\dimen0
  \ifdim\dimen0<.75\wd0 \dimen0=.75\wd0 \fi\resizebox{\dimen0}{\height}{\box0}\else\box0 \fi}%
% One line of a box: \mgline{height}{text} is centred, and \mgsplit{height}{left}{right} is not.
\def\mgstrut#1{\dimen0=#1\mgunit\vrule width0pt height\dimexpr.5\dimen0+4.4\mgunit\relax
  depth\dimexpr.5\dimen0-4.4\mgunit\relax}%
\def\mgline#1#2{\mgstrut{#1}\smash{\mgfit{\the\numexpr\mgwidth-3\relax}{#2}}}%
\def\mgsplit#1#2#3{\mgstrut{#1}\smash{\mgfit{\the\numexpr\mgwidth-PADDINGS\relax}{%
  \setbox2\hbox{#2\enspace#3}\dimen2=\numexpr\mgwidth-PADDINGS\relax\mgunit
  \ifdim\wd2>\dimen2 \box2 \else\hbox to\dimen2{#2\hfil#3}\fi}}}%
""".replace("PADDINGS", str(2 * PADDING))
_RINGED = r"\,{\ooalign{\hfil#1\hfil\cr$\bigcirc$\cr}}"
_STYLES = (
    r"every node/.style={inner sep=0pt, outer sep=0pt, text=mg-text, font=\mgfont{12}}",
    r"size/.style 2 args={minimum width=#1\mgunit, minimum height=#2\mgunit,"
    r" execute at begin node={\def\mgwidth{#1}}}",
    r"corners/.style={rounded corners=#1\mgunit}",
    r"box/.style={align=center, execute at begin node={\baselineskip=0pt\lineskip=0pt}}",
    r"words/.style={anchor=base west}",
    r"arrow/.style={-latex, corners=4}",
    rf"mg thick/.style={{line width={THICK}\mgunit}}",
    r"mg dashed/.style={dash pattern=on 5\mgunit off 2\mgunit}",
    *(f"mg {name}/.style={{fill opacity={share}}}" for name, share in OPACITIES.items()),
)
_ORIGIN = Point(0, 0)


def tikz_picture(figure: Figure, scene: Scene, theme: str = "light") -> str:
    """The source of the picture. It has the width of the figure's `size`, if that has one."""
    shapes, links = editable_page(figure, scene)
    writer = _Writer(theme)
    body = [statement for shape in shapes for statement in writer.shape(shape)]
    body += map(writer.link, links)
    page = f"(0,0) rectangle {_point(Point(scene.width, scene.height))}"
    if theme.startswith("dark") and not scene.is_transparent:
        body.insert(0, rf"\path[{writer.look(Paint('body'))}] {page};")
    # Rounded down, or the picture would be a hair wider than its column.
    unit = floor(scene.scale * POINTS_PER_PIXEL * 1e4) / 1e4
    options = ",\n  ".join([r"x=\mgunit, y=-\mgunit, line width=\mgunit", *_STYLES])
    return "\n".join(
        [
            *(f"% {line}" for line in wrap(describe(figure), 98)),
            r"% Needs \usepackage{tikz,amsmath,amssymb}.",
            r"\begingroup",
            r"\ifdefined\mgunit\else\csname newdimen\endcsname\mgunit\fi",
            rf"\mgunit={unit}bp % The unit of every length below. Change it to scale the picture.",
            *writer.colours(),
            r"\def\mgfont#1{\fontsize{#1\mgunit}{0pt}\selectfont}%",
            *writer.text_commands(),
            _COMMANDS.strip(),
            rf"\begin{{tikzpicture}}[{options},",
            *(f"  {style}," for style in writer.styles()),
            "]",
            rf"\useasboundingbox {page};",
            *body,
            r"\end{tikzpicture}%",
            "\\endgroup\n",
        ]
    )


class _Writer:
    """Writes statements, and notes the colours and styles that they use."""

    def __init__(self, theme: str) -> None:
        self._theme = theme
        self._colours = {"text": colour_of("text", theme)}
        self._styles: dict[str, str] = {}
        self._roles: dict[str, None] = {}

    def colours(self) -> Iterator[str]:
        for name, colour in self._colours.items():
            yield rf"\definecolor{{mg-{name}}}{{HTML}}{{{as_hex(colour)[1:].upper()}}}%"

    def styles(self) -> Iterator[str]:
        return (f"{name}/.style={{{keys}}}" for name, keys in self._styles.items())

    def text_commands(self) -> Iterator[str]:
        r"""A command such as `\mgtitle{…}` for each role that text has."""
        for role in self._roles:
            size, is_bold = FONTS[role]
            font = rf"\mgfont{{{size}}}" + r"\bfseries" * is_bold
            ink = INKS.get(role, "text")
            text = _RINGED if role == "condition" else "#1"
            yield rf"\def{_command(role)}#1{{\textcolor{{mg-{ink}}}{{{font}{text}}}}}%"

    def look(self, paint: Paint) -> str:
        """The names of the styles for a fill, a line and their effects."""
        names = []
        if fill := paint.fill.lstrip("#"):
            self._colours[fill] = colour_of(paint.fill, self._theme)
            names.append(name := f"{fill} fill")
            self._styles[name] = f"fill=mg-{fill}"
        if paint.stroke:
            self._colours[f"{paint.stroke}-line"] = line_colour(paint.stroke, self._theme)
            names.append(name := f"{paint.stroke} line")
            self._styles[name] = f"draw=mg-{paint.stroke}-line"
        return ", ".join([*names, *(f"mg {effect}" for effect in paint.effects)])

    def shape(self, shape: Shape) -> Iterator[str]:
        """A node with its text. What lies inside a box is drawn with it, and so moves with it."""
        rect, corner = shape.rect, Point(shape.rect.x, shape.rect.y)
        is_slabs = shape.kind == "node" and not shape.lines
        if not is_slabs:
            yield from map(self._patch, shape.behind)
        if shape.kind:
            outline = "circle" if shape.is_circle else f"corners={shape.radius:.3g}"
            size = f"size={{{rect.width:.0f}}}{{{rect.height:.0f}}}"
            options = ["box" * bool(shape.lines), self.look(shape.paint), outline, size]
            if shape.inside:
                start = "(path picture bounding box.north west)"
                inside = " ".join(self._patch(patch, corner, start) for patch in shape.inside)
                options.append(f"path picture={{{inside}}}")
            text = r" \\ ".join(map(self._line, shape.lines))
            if shape.is_circle:
                # A circle would grow to hold the corners of its text.
                text = rf"\makebox(0,0){{{text}}}"
            look = ", ".join(filter(None, options))
            yield rf"\node[{look}] ({shape.name}) at {_point(rect.centre)} {{{text}}};"
        start = f"({shape.name}.north west)" if shape.kind else ""
        for patch in shape.behind if is_slabs else ():
            yield self._patch(patch, corner, start)
        for words in shape.texts:
            place = _baseline_start(words)
            at = f"{start} ++{_point(place, corner)}" if start else _point(place)
            yield rf"\path {at} node[words] {{{self._free_text(words)}}};"

    def link(self, link: Connector) -> str:
        """A path that starts and ends at anchors, and stays square when either box is moved."""
        first, *corners, last = link.points
        steps = [_anchor(link.source, first)]
        if link.label:
            x, y = _point(_baseline_start(link.label), first)[1:-1].split(",")
            shift = rf"xshift={x}\mgunit, yshift={-float(y):g}\mgunit"
            steps.append(f"node[words, {shift}] {{{self._free_text(link.label)}}}")
        steps += (f"-- ++{_point(b, a)}" for a, b in pairwise([first, *corners[:-1]]))
        joint = "--" if not corners else "|-" if corners[-1].y == last.y else "-|"
        steps.append(f"{joint} {_anchor(link.target, last)}")
        return rf"\draw[arrow, {self.look(link.paint)}] {' '.join(steps)};"

    def _patch(self, patch: Patch, corner: Point = _ORIGIN, start: str = "") -> str:
        """A shape whose coordinates are from the page's corner, or else from the anchor `start`."""
        look, mark = self.look(patch.paint), "+" if start else ""
        if patch.is_curve:
            rect = Rect.around(patch.points)
            ends = Point(rect.x, rect.y), Point(rect.right, rect.bottom)
            # A band has square corners on one side, and the outline of its box rounds the rest.
            look += ", sharp corners" if start else f", corners={radius_of(patch):.3g}"
            path = " rectangle ".join(mark + _point(end, corner) for end in ends)
        else:
            path = " -- ".join([*(mark + _point(point, corner) for point in patch.points), "cycle"])
        return rf"\path[{look}] {start} {path};".replace("  ", " ")

    def _line(self, line: Line) -> str:
        if line.right is None:
            return rf"\mgline{{{line.height}}}{{{self._spans(line.left)}}}"
        sides = f"{{{self._spans(line.left)}}}{{{self._spans(line.right)}}}"
        return rf"\mgsplit{{{line.height}}}{sides}"

    def _free_text(self, text: Text) -> str:
        return rf"\mgfit{{{text.rect.width + 2:.0f}}}{{{self._spans(text.spans)}}}"

    def _spans(self, spans: Sequence[Span]) -> str:
        parts = []
        for span in (span for span in spans if span.text):
            self._roles[span.role] = None
            if ink := INKS.get(span.role):
                self._colours[ink] = colour_of(ink, self._theme)
            pieces = span.text.pieces if isinstance(span.text, Typeset) else [span.text]
            pieces = [span.text.strip()] if span.role == "condition" else pieces
            text = "".join(_plain(p) if isinstance(p, str) else f"${p.latex}$" for p in pieces)
            parts.append(f"{_command(span.role)}{{{text}}}")
        return "".join(parts)


def _plain(text: str) -> str:
    return r"\enspace{}".join(map(latex_text, text.split("\N{EN SPACE}")))


def _command(role: str) -> str:
    return r"\mg" + role.replace("-", "")


def _baseline_start(text: Text) -> Point:
    return Point(text.rect.x, text.rect.centre.y + BASELINE)


def _anchor(shape: Shape, point: Point) -> str:
    """A point on a box's border, from the middle of the nearest side."""
    rect, middle = shape.rect, shape.rect.centre
    sides = {
        "north": (abs(point.y - rect.y), Point(middle.x, rect.y)),
        "south": (abs(point.y - rect.bottom), Point(middle.x, rect.bottom)),
        "west": (abs(point.x - rect.x), Point(rect.x, middle.y)),
        "east": (abs(point.x - rect.right), Point(rect.right, middle.y)),
    }
    side = min(sides, key=lambda name: sides[name][0])
    shift = _point(point, sides[side][1])
    return (
        f"({shape.name}.{side})"
        if shift == "(0,0)"
        else f"([shift={{{shift}}}]{shape.name}.{side})"
    )


def _point(point: Point, origin: Point = _ORIGIN) -> str:
    x, y = (round(value - start, 1) + 0.0 for value, start in zip(point, origin, strict=True))
    return f"({x:g},{y:g})"
