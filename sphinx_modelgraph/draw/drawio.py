"""The page of a Scene as an uncompressed file of draw.io (diagrams.net).

A box is one cell that holds its text, a frame is a container whose boxes are its children, and an
arrow is attached at both ends. The format is described at
https://www.drawio.com/docs/reference/file-format/.
"""

import json
from collections.abc import Sequence
from html import escape
from itertools import pairwise
from math import ceil, dist
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sphinx_modelgraph.draw.editable import Connector, Shape, editable_page, radius_of
from sphinx_modelgraph.draw.marks import TIP, Paint, Patch
from sphinx_modelgraph.draw.outlines import towards
from sphinx_modelgraph.draw.palette import FONT, INKS, OPACITIES, THICK, colour_of, line_colour
from sphinx_modelgraph.layout.scene import Point, Rect, Scene, Text
from sphinx_modelgraph.layout.text.cards import FONTS, PADDING, Line, Span
from sphinx_modelgraph.request.css_colours import as_hex
from sphinx_modelgraph.typeset import Run, Typeset
from sphinx_modelgraph.view import Figure
from sphinx_modelgraph.view.wording.text import printable

Style = dict[str, object]
_LAYER = Shape("1", "", Rect(0, 0, 0, 0), Paint(), 0, (), (), (), ())
_RING = (
    "display:inline-block;width:13px;line-height:13px;margin-left:3px;text-align:center;"
    "border:1px solid;border-radius:50%"
)
_MATH_TAGS = {"italic": "i", "bold": "b", "_": "sub", "^": "sup"}


def drawio_file(figure: Figure, scene: Scene, theme: str = "light") -> str:
    """The XML of a file with one page."""
    file = Element("mxfile", host="sphinx-modelgraph", compressed="false")
    page = SubElement(file, "diagram", id="model", name=printable(figure.panels[0].title.text))
    model = SubElement(
        page,
        "mxGraphModel",
        page="1",
        pageWidth=str(ceil(scene.width)),
        pageHeight=str(ceil(scene.height)),
        background="none" if scene.is_transparent else as_hex(colour_of("body", theme)),
        math="0",
    )
    shapes, links = editable_page(figure, scene)
    cells = _Cells(SubElement(model, "root"), shapes, theme)
    # A cell must come after the container that it is in, and a panel holds its frames.
    for shape in sorted(shapes, key=cells.depth):
        cells.add_shape(shape)
    for link in links:
        cells.add_link(link)
    indent(file)
    return tostring(file, encoding="unicode") + "\n"


class _Cells:
    """Adds cells to `root`. Each has its place from the corner of the container that it is in."""

    def __init__(self, root: Element, shapes: Sequence[Shape], theme: str) -> None:
        self._root, self._theme = root, theme
        containers = [shape for shape in shapes if shape.kind == "cluster" and shape.rect.width]
        self._containers = sorted(containers, key=lambda shape: shape.rect.width)
        SubElement(root, "mxCell", id="0")
        SubElement(root, "mxCell", {"id": _LAYER.name, "parent": "0"})

    def depth(self, shape: Shape) -> int:
        """How many containers a shape is in."""
        around = self._around(shape.rect, shape) if shape.kind else _LAYER
        return 0 if around is _LAYER else 1 + self.depth(around)

    def add_shape(self, shape: Shape) -> None:
        """Its cell, with a child for each other thing that belongs to it."""
        parent = self._around(shape.rect, shape) if shape.kind else _LAYER
        is_slabs = shape.kind == "node" and not shape.lines
        for patch in () if is_slabs else shape.behind:
            self._add_patch(patch, parent)
        texts = list(shape.texts)
        if shape.kind:
            style = self._outline(shape.paint, shape.rect, shape.radius) | self._font()
            label = self._lines(shape)
            if shape.kind == "cluster":
                style |= {"container": 1, "collapsible": 0, "recursiveResize": 0}
            if shape.kind == "cluster" and texts:
                title = texts.pop(0)
                label = self._spans(title.spans)
                left, top = title.rect.x - shape.rect.x, title.rect.y - shape.rect.y
                style |= {"align": "left", "verticalAlign": "top"}
                style |= {"spacingLeft": f"{left:g}", "spacingTop": f"{top - 4:g}"}
            elif not _is_centred(shape.lines):
                style["overflow"] = "fill"
            self._add_vertex(shape.rect, parent, style, label, shape.name)
        own = shape if shape.kind else _LAYER
        # The coloured rows of a box are in its label.
        for patch in shape.behind if is_slabs else () if shape.lines else shape.inside:
            self._add_patch(patch, own)
        for text in texts:
            self._add_text(text, own if shape.kind else self._around(text.rect))

    def add_link(self, link: Connector) -> None:
        """An edge that keeps its ends on their boxes and its corners square."""
        parent = self._around(Rect.around([link.source.rect.centre, link.target.rect.centre]))
        style = self._paint(link.paint) | self._font()
        style |= {"edgeStyle": "orthogonalEdgeStyle", "rounded": 1, "arcSize": 12, "jettySize": 4}
        style |= {"endArrow": "block", "endFill": 1, "endSize": TIP - 3}
        ends = (
            ("exit", link.source.rect, link.points[0]),
            ("entry", link.target.rect, link.points[-1]),
        )
        for end, rect, (x, y) in ends:
            style[f"{end}X"] = f"{(x - rect.x) / rect.width:.4g}"
            style[f"{end}Y"] = f"{(y - rect.y) / rect.height:.4g}"
            style[f"{end}Perimeter"] = 0
        del style["fillColor"]
        label = self._spans(link.label.spans) if link.label else ""
        cell = self._add(parent, style | {"labelBackgroundColor": "none"}, label)
        cell.attrib.update(edge="1", source=link.source.name, target=link.target.name)
        geometry = SubElement(cell, "mxGeometry", {"relative": "1", "as": "geometry"})
        if corners := link.points[1:-1]:
            points = SubElement(geometry, "Array", {"as": "points"})
            for corner in corners:
                SubElement(points, "mxPoint", _place(corner, parent.rect[:2]))
        if link.label:
            offset = _place(link.label.rect.centre, _halfway(link.points))
            SubElement(geometry, "mxPoint", offset | {"as": "offset"})

    def _around(self, rect: Rect, besides: Shape | None = None) -> Shape:
        holders = (c for c in self._containers if c is not besides and c.rect.holds(rect))
        return next(holders, _LAYER)

    def _add(self, parent: Shape, style: Style, label: str, name: str = "") -> Element:
        text = "".join(f"{key}={value};" for key, value in style.items())
        id = name or f"_{len(self._root)}"
        attributes = {"id": id, "value": label, "style": text, "parent": parent.name}
        return SubElement(self._root, "mxCell", attributes)

    def _add_vertex(
        self, rect: Rect, parent: Shape, style: Style, label: str = "", name: str = ""
    ) -> None:
        cell = self._add(parent, style, label, name)
        cell.set("vertex", "1")
        size = {"width": f"{rect.width:g}", "height": f"{rect.height:g}", "as": "geometry"}
        SubElement(cell, "mxGeometry", _place(rect[:2], parent.rect[:2]) | size)

    def _add_patch(self, patch: Patch, parent: Shape) -> None:
        rect = Rect.around(patch.points)
        if patch.is_curve:
            style = self._outline(patch.paint, rect, radius_of(patch))
        else:
            width, height = rect.width or 1, rect.height or 1
            shares = [[(x - rect.x) / width, (y - rect.y) / height] for x, y in patch.points]
            corners = [[round(share, 4) for share in point] for point in shares]
            style = {"shape": "mxgraph.basic.polygon", "polyline": 0, **self._paint(patch.paint)}
            style["polyCoords"] = json.dumps(corners, separators=(",", ":"))
        self._add_vertex(rect, parent, style | {"connectable": 0})

    def _add_text(self, text: Text, parent: Shape) -> None:
        style = self._paint(Paint()) | self._font() | {"align": "left", "connectable": 0}
        self._add_vertex(text.rect, parent, style, self._spans(text.spans))

    def _outline(self, paint: Paint, rect: Rect, radius: float) -> Style:
        if rect.width == rect.height <= 2 * radius + 0.1:
            return {"shape": "ellipse", "perimeter": "ellipsePerimeter", **self._paint(paint)}
        corners = {"rounded": 1, "absoluteArcSize": 1, "arcSize": f"{2 * radius:.3g}"}
        return corners | self._paint(paint)

    def _paint(self, paint: Paint) -> Style:
        fill, stroke, effects = paint
        style: Style = {
            "fillColor": as_hex(colour_of(fill, self._theme)) if fill else "none",
            "strokeColor": as_hex(line_colour(stroke, self._theme)) if stroke else "none",
        }
        for effect in effects:
            if effect in OPACITIES:
                style["fillOpacity"] = round(100 * OPACITIES[effect])
            elif effect == "thick":
                style["strokeWidth"] = THICK
            else:
                style |= {"dashed": 1, "dashPattern": "5 2"}
        return style

    def _font(self) -> Style:
        ink = colour_of("text", self._theme)
        return {"html": 1, "fontFamily": FONT, "fontSize": 12, "fontColor": ink, "spacing": 0}

    def _lines(self, shape: Shape) -> str:
        """A box's text. Rows with a colour of their own, or with two sides, each fill the box."""
        if _is_centred(shape.lines):
            return "<br>".join(self._spans(line.left) for line in shape.lines)
        rows: list[str] = []
        for line in shape.lines:
            spread = "center" if line.right is None else "space-between"
            css = f"display:flex;justify-content:{spread};line-height:{line.height}px;"
            css += f"height:{line.height}px;padding:0 {PADDING - 1}px;margin:0 1px;"
            if line.fill and shape.paint.fill == "body":
                band = next((p.paint.fill for p in shape.inside if not rows), line.fill)
                css += f"background:{colour_of(band, self._theme)};background-clip:padding-box;"
                css += "border-top:1px solid transparent;border-radius:4px 4px 0 0;" * (not rows)
            sides = (
                f"<span>{self._spans(side)}</span>"
                for side in (line.left, line.right)
                if side is not None
            )
            rows.append(f'<div style="{css}box-sizing:border-box">{"".join(sides)}</div>')
        return "".join(rows)

    def _spans(self, spans: Sequence[Span]) -> str:
        parts = []
        for span in (span for span in spans if span.text):
            runs = span.text.runs if isinstance(span.text, Typeset) else [Run(span.text, "text")]
            text = "".join(map(_run, runs))
            size, is_bold = FONTS[span.role]
            css = [f"font-size:{size}px"] if size != 12 else []
            css += [f"color:{colour_of(INKS[span.role], self._theme)}"] if span.role in INKS else []
            if span.role == "condition":
                text, css = text.strip(), [*css, _RING]
            text = f"<b>{text}</b>" if is_bold else text
            parts.append(f'<span style="{";".join(css)}">{text}</span>' if css else text)
        return "".join(parts)


def _is_centred(lines: Sequence[Line]) -> bool:
    return all(line.right is None and line.fill == lines[0].fill for line in lines)


def _run(run: Run) -> str:
    """One run of mathematics as HTML, which needs no typesetting by the editor."""
    text = escape(run.text, quote=False)
    for key in (run.font, *reversed(run.level)):
        if tag := _MATH_TAGS.get(key):
            text = f"<{tag}>{text}</{tag}>"
    font = "font-family:Times New Roman,serif;font-size:1.17em;font-weight:normal"
    return text if run.font == "text" else f'<span style="{font}">{text}</span>'


def _halfway(points: Sequence[Point]) -> Point:
    """The middle of a line by its length, from which a label is placed."""
    left = sum(dist(a, b) for a, b in pairwise(points)) / 2
    for start, end in pairwise(points):
        if left <= dist(start, end):
            break
        left -= dist(start, end)
    return towards(start, end, left)


def _place(point: Sequence[float], origin: Sequence[float]) -> dict[str, str]:
    return {"x": f"{round(point[0] - origin[0], 1):g}", "y": f"{round(point[1] - origin[1], 1):g}"}
