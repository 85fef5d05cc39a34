"""The JSON from which the viewer's script learns what is in a figure. `parts.js` reads it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from xml.etree import ElementTree

import msgspec
from msgspec.structs import astuple

from sphinx_modelgraph.draw.drawing import Drawing
from sphinx_modelgraph.view.explore.details import PartDetails

# The numbers that tell one element of a picture from its like.
_PLACES = {"x", "y", "textLength", "data-box", "data-from", "data-to"}
_START = re.compile(r"M(-?[\d.]+) ?(-?[\d.]+)(.*)")

# The inline markup of reST and Markdown, and what to keep of each. A docstring may be in either,
# and its summary may be cut in the middle, so neither's parser would do.
_MARKUP = [
    (re.compile(pattern), kept)
    for pattern, kept in (
        (r":math:`[^`]*\\[^`]*(`|$)", "…"),
        (r"\s*<https?://[^>]*(>|$)", ""),
        (r"\[([^\]]+)\]\(https?://[^)]*(\)|$)|\[(`[^`]+`)\]", r"\1\3"),
        (r"(:[\w:]+:)?`+(~[\w.]*\.)?([^`]+?)( <[\w.-]+>)?(`+_{0,2}|$)", r"\3"),
        (r"(?<![\w*)])(\*\*?)(?=\w)([^*]*[^*\s])\1(?![\w*])", r"\2"),
    )
]


class SymbolLinks(NamedTuple):
    """The URLs of a class's or function's API entry and of its source; "" where there is none."""

    api: str = ""
    source: str = ""


def viewer_data(drawing: Drawing, links: Mapping[str, SymbolLinks]) -> str:
    """JSON that is safe inside a `script` element.

    Most texts come many times, so each is stored once in "texts", and every string in "figure" is
    an index into that list.
    """
    details, shown = drawing.details, len(drawing.places)
    figure = {
        "title": drawing.title,
        "notes": drawing.notes,
        "scale": drawing.scale,
        "places": drawing.places,
        "isPerSample": details.is_per_sample,
        "sizes": details.sizes,
        "extents": details.extents,
        "origins": details.origins,
        "pictures": [
            (p.width, p.height, p.boxes, p.frames, () if at < shown else _elements(p.svg))
            for at, p in enumerate(drawing.pictures)
        ],
        "panels": [
            (*astuple(drawn), *astuple(parts))
            for drawn, parts in zip(drawing.panels, details.panels, strict=True)
        ],
        "fields": PartDetails.__struct_fields__,
        "parts": [_row(part) for part in details.parts],
        "symbols": [
            (key, plain_summary(symbol.summary), *links.get(key, SymbolLinks()))
            for key, symbol in drawing.symbols.items()
        ],
    }
    texts: dict[str, str] = {}
    packed = {name: _packed(value, texts) for name, value in figure.items()}
    data = {"figure": packed, "texts": list(texts)}
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")


def plain_summary(summary: str) -> str:
    """A docstring's summary without markup. A formula that needs TeX is left out."""
    for pattern, kept in _MARKUP:
        summary = pattern.sub(kept, summary)
    return summary


def _elements(svg: str) -> list[object]:
    return _element(ElementTree.fromstring(f'<g class="mg-panel">{svg}</g>'))


def _element(element: ElementTree.Element) -> list[object]:
    """An element as a pattern, the numbers for that pattern's gaps, and then its children.

    Most elements differ from many others only in their place, so this is a quarter of the SVG.
    """
    pattern = element.tag
    numbers: list[object] = []
    for name, value in element.items():
        if name == "d":
            x, y, steps = _START.findall(value)[0]
            numbers += float(x), float(y)
            value = f"M# #{steps}"
        elif name in _PLACES:
            numbers.append(float(value))
            value = "#"
        pattern += f"\n{name}={value}"
    children: list[object] = [element.text]
    for child in element:
        children += _element(child), child.tail
    return [pattern, *numbers, *filter(None, children)]


def _row(part: PartDetails) -> list[object]:
    """The fields of a part, with 0 for an empty one. No part opens to panel 0."""
    row = [value or 0 for value in astuple(part)]
    while row[-1] == 0:
        row.pop()
    return row


def _packed(value: Any, texts: dict[str, str]) -> object:
    if isinstance(value, str):
        return texts.get(value) or texts.setdefault(str(value), str(len(texts)))
    if isinstance(value, (list, tuple)):
        return [each if type(each) is int else _packed(each, texts) for each in value]
    if isinstance(value, float):
        return int(value) if value.is_integer() else round(value, 3)
    return value
