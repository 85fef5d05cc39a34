"""The room that a figure has on a page of the LaTeX builder, from the project's settings."""

import re

from sphinx.config import Config

from sphinx_modelgraph.request import Size
from sphinx_modelgraph.request.page_size import parse_size

# All lengths are in points.
_INCH, _MM = 72, 72 / 25.4
_UNITS = {"in": _INCH, "cm": 10 * _MM, "mm": _MM, "pt": 72 / 72.27, "bp": 1, "pc": 864 / 72.27}
_PAPERS = {
    "letter": (8.5 * _INCH, 11 * _INCH),
    "legal": (8.5 * _INCH, 14 * _INCH),
    "executive": (7.25 * _INCH, 10.5 * _INCH),
    "a3": (297 * _MM, 420 * _MM),
    "a4": (210 * _MM, 297 * _MM),
    "a5": (148 * _MM, 210 * _MM),
    "a6": (105 * _MM, 148 * _MM),
    "b5": (176 * _MM, 250 * _MM),
}
_COLUMN_GAP, _CAPTION = 10, 54
# For each axis, the keys of the package geometry: the paper, the text, both margins, and each one.
_ACROSS = ("paperwidth", "textwidth|width", "hmargin|margin", "left|inner", "right|outer")
_DOWN = ("paperheight", "textheight|height", "vmargin|margin", "top", "bottom")
_LENGTH = rf"([\d.]+) *(?:true)?({'|'.join(_UNITS)})"


def text_area(config: Config, width: str = "") -> Size:
    """The width of a line and the height of a page less a caption, as Sphinx's classes set them.

    `width` is the option of that name, which narrows the room.
    """
    elements = config.latex_elements
    keys = ("papersize", "extraclassoptions", "sphinxsetup", "geometry")
    later = re.findall(r"\\(?:geometry|sphinxsetup)\{(.*)\}", elements.get("preamble", ""))
    theme = config.latex_theme_options.get("papersize", "")
    text = ",".join([theme, *(elements.get(key, "") for key in keys), *later])
    named = re.findall(rf"\b({'|'.join(_PAPERS)})(?:paper)?\b", text)
    paper = _PAPERS[named[-1] if named else "letter"]
    across, down = paper[::-1] if re.search(r"\blandscape\b", text) else paper
    line, height = _extent(text, across, _ACROSS), _extent(text, down, _DOWN)
    if re.search(r"\btwocolumn\b", text):
        line = (line - _COLUMN_GAP) / 2
    if width.endswith("%"):
        line *= min(1, float(width[:-1]) / 100)
    elif re.fullmatch(r"[\d.]+(px|pt|in|cm|mm)", width):
        line = min(line, parse_size(width).width)
    return Size(max(_INCH, line), max(_INCH, height - _CAPTION), is_offer=True)


def _extent(text: str, paper: float, keys: tuple[str, ...]) -> float:
    """How far the text reaches along one axis. Sphinx's margins are an inch."""
    whole, own, both, first, second = (_lengths(text, key) for key in keys)
    if own:
        return own[0]
    both = both or [_INCH]
    return (whole or [paper])[0] - (first or both)[0] - (second or both)[-1]


def _lengths(text: str, key: str) -> list[float]:
    """The last value of a key, such as "2cm" or "{1in,2in}"; nothing if it is not set."""
    values = re.findall(rf"\b(?:{key}) *= *(\{{[^}}]*\}}|[^,\]}}]*)", text)
    found = re.findall(_LENGTH, values[-1]) if values else []
    return [float(number) * _UNITS[unit] for number, unit in found]
