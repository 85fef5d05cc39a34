"""The page of a Scene as one picture file."""

import re
from html import escape
from math import ceil

from sphinx_modelgraph.draw.describe import describe
from sphinx_modelgraph.draw.marks import page_marks
from sphinx_modelgraph.draw.palette import FONT_STACK, colour_of, dark_css
from sphinx_modelgraph.draw.pinned import ENGINE, pinned_source, pinned_statements
from sphinx_modelgraph.draw.svg import SvgWriter
from sphinx_modelgraph.engine import Digraph, lay_out
from sphinx_modelgraph.layout.scene import Scene
from sphinx_modelgraph.view import Figure

PICTURE_FORMATS = ("svg", "pdf", "png")
# In points: PDF readers and TeX refuse larger pages, and Cairo larger bitmaps.
_LONGEST_SIDE = {"pdf": 13_680, "png": 7_920}


def picture(
    figure: Figure, scene: Scene, format: str, theme: str = "light", dot: str = ""
) -> bytes:
    """The picture in one of `PICTURE_FORMATS`. Only SVG can follow the reader's theme."""
    if format == "svg":
        return _svg(figure, scene, theme, dot).encode()
    width, height = ceil(scene.width), ceil(scene.height)
    zoom = min(scene.scale, _LONGEST_SIDE[format] / max(width, height))
    statements = pinned_statements(page_marks(scene), width, height, theme, zoom=zoom)
    resolution = ["dpi=144\n"] * (format == "png")
    return lay_out(pinned_source([*statements, *resolution]), format, dot, ENGINE)


def pinned_digraph(scene: Scene, theme: str = "light") -> Digraph:
    """The page as a graph in which everything has its place."""
    body = pinned_statements(page_marks(scene), ceil(scene.width), ceil(scene.height), theme)
    return Digraph("model", body=body)


def _svg(figure: Figure, scene: Scene, theme: str, dot: str) -> str:
    width, height = ceil(scene.width), ceil(scene.height)
    titles = {
        f"p{page}b{number}": "\n".join(box.tooltip)
        for page, panel in enumerate(figure.panels[: figure.shown])
        for number, box in enumerate(panel.boxes)
    }
    body = f'<rect class="mg-f-body" width="100%" height="100%" fill="{colour_of("body", theme)}"/>'
    body += SvgWriter(theme, titles).write(page_marks(scene), width, height, dot)
    if theme == "auto":
        body = f"<style>{dark_css(set(re.findall(r'mg-[a-z-]+', body)))}</style>{body}"
    shown = f'width="{round(scene.width * scene.scale)}" height="{round(height * scene.scale)}"'
    # Without xml:space, librsvg drops the spaces between two styles of one line.
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {shown} '
        f'viewBox="0 0 {width} {height}" role="img" xml:space="preserve" '
        f'font-family="{FONT_STACK}" font-size="12" fill="{colour_of("text", theme)}">'
        f"<desc>{escape(describe(figure))}</desc>{body}</svg>\n"
    )
