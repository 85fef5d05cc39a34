"""The page of a Scene as one picture file."""

import re
from html import escape
from math import ceil

from sphinx_modelgraph.draw.describe import describe
from sphinx_modelgraph.draw.element_names import element_names
from sphinx_modelgraph.draw.marks import page_marks
from sphinx_modelgraph.draw.palette import FONT_STACK, colour_of, dark_css
from sphinx_modelgraph.draw.pinned import ENGINE, pinned_source, pinned_statements
from sphinx_modelgraph.draw.svg import SvgWriter
from sphinx_modelgraph.engine import Digraph, lay_out
from sphinx_modelgraph.layout.scene import POINTS_PER_PIXEL, Scene
from sphinx_modelgraph.view import Figure

PICTURE_FORMATS = ("svg", "pdf", "png")
# In points: PDF readers and TeX refuse larger pages, and Cairo larger bitmaps.
_LONGEST_SIDE = {"pdf": 13_680, "png": 7_920}
_PAGE_BOX = re.compile(rb"/MediaBox \[ 0 0 \d+ (\d+) \]")


def picture(
    figure: Figure, scene: Scene, format: str, theme: str = "light", dot: str = ""
) -> bytes:
    """The picture in one of `PICTURE_FORMATS`. Only SVG can follow the reader's theme."""
    if format == "svg":
        return _svg(figure, scene, theme, dot).encode()
    width, height = ceil(scene.width), ceil(scene.height)
    # Without a size, a pixel of the page is a point of the file.
    zoom = scene.scale * POINTS_PER_PIXEL if scene.size else scene.scale
    zoom = min(zoom, _LONGEST_SIDE[format] / max(width, height))
    statements = pinned_statements(page_marks(scene), width, height, theme, zoom=zoom)
    if scene.is_transparent:
        statements.append("bgcolor=transparent\n")
    if format == "png":
        statements.append(f"dpi={_resolution(scene, zoom * max(width, height))}\n")
    data = lay_out(pinned_source(statements), format, dot, ENGINE)
    return _with_page_size(data, scene) if format == "pdf" and scene.size else data


def _resolution(scene: Scene, longest: float) -> int:
    """Dots per inch: two for each pixel of a screen, and 300 for print."""
    if not scene.size:
        return 144
    wanted = 192 if scene.size.unit == "px" else 300
    return min(wanted, int(144 * _LONGEST_SIDE["png"] / longest))


def _with_page_size(pdf: bytes, scene: Scene) -> bytes:
    """Graphviz rounds a page to whole points, which can make it wider than a paper's column."""

    def exact(box: re.Match[bytes]) -> bytes:
        width = f"{scene.width * scene.scale * POINTS_PER_PIXEL:.3f}"[:-1]
        # The new entry must be as long as the old one, to keep the offsets in the PDF's index.
        room = len(box[0]) - len(b"/MediaBox[0 0  ]") - len(box[1])
        return b"/MediaBox[0 0 %b %b]" % (width[:room].ljust(room).encode(), box[1])

    return _PAGE_BOX.sub(exact, pdf, count=1)


def pinned_digraph(scene: Scene, theme: str = "light") -> Digraph:
    """The page as a graph in which everything has its place."""
    body = pinned_statements(page_marks(scene), ceil(scene.width), ceil(scene.height), theme)
    return Digraph("model", body=body)


def _shown_size(scene: Scene) -> str:
    """The `width` and `height` of an SVG, which are physical lengths if its size is one."""
    width, height = scene.width * scene.scale, ceil(scene.height) * scene.scale
    if not scene.size or scene.size.unit == "px":
        return f'width="{round(width)}" height="{round(height)}"'
    unit, per_pixel = scene.size.printed_unit, POINTS_PER_PIXEL / scene.size.step
    return f'width="{width * per_pixel:.5g}{unit}" height="{height * per_pixel:.5g}{unit}"'


def _svg(figure: Figure, scene: Scene, theme: str, dot: str) -> str:
    width, height = ceil(scene.width), ceil(scene.height)
    titles = {
        f"p{page}b{number}": "\n".join(box.tooltip)
        for page, panel in enumerate(figure.panels[: figure.shown])
        for number, box in enumerate(panel.boxes)
    }
    page = f'<rect class="mg-f-body" width="100%" height="100%" fill="{colour_of("body", theme)}"/>'
    body = "" if scene.is_transparent else page
    writer = SvgWriter(theme, titles, element_names(figure))
    body += "".join(writer.write([page_marks(scene)], width, height, dot))
    if theme == "auto":
        body = f"<style>{dark_css(set(re.findall(r'mg-[a-z-]+', body)))}</style>{body}"
    # Without xml:space, librsvg drops the spaces between two styles of one line.
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {_shown_size(scene)} '
        f'viewBox="0 0 {width} {height}" role="img" xml:space="preserve" '
        f'font-family="{FONT_STACK}" font-size="12" fill="{colour_of("text", theme)}">'
        f"<desc>{escape(describe(figure))}</desc>{body}</svg>\n"
    )
