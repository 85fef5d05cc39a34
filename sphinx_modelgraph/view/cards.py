"""The lines of text in a box, and its size. Lengths are CSS pixels, and points in Graphviz."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from sphinx_modelgraph.view.figure import Box
from sphinx_modelgraph.view.metrics import text_width
from sphinx_modelgraph.view.text import printable, short_path, shortened

#: Font size and boldness of each role that text has.
FONTS = {
    "title": (13, True),
    "repeat": (13, True),
    "head": (13, False),
    "plain": (12, False),
    "muted": (12, False),
    "alert": (12, True),
    "tag": (12, True),
}
PADDING = 8
_GAP = 14
_HEAD, _ROW, _PILL, _JUNCTION = 22, 19, 26, 22
_WIDEST = {"card": 290, "narrow": 128, "entry": 380}


class Span(NamedTuple):
    """Text in one style. `symbol` is what it links to."""

    text: str
    role: str
    symbol: str = ""


class Line(NamedTuple):
    """One row of a box: `left` is centred when `right` is None. `fill` is a family, or ""."""

    left: tuple[Span, ...]
    right: tuple[Span, ...] | None
    height: int
    fill: str = ""


@dataclass(frozen=True, slots=True)
class Card:
    """A box's lines, and the least size that holds them."""

    lines: tuple[Line, ...]
    width: int
    height: int


def span(text: str, role: str, symbol: str = "") -> Span:
    """A span whose text is one printable line."""
    return Span(printable(text), role, symbol)


def width_of(spans: Iterable[Span]) -> float:
    """The width of spans set side by side."""
    return sum(text_width(s.text, *FONTS[s.role]) for s in spans)


def card_of(box: Box, narrow: bool) -> Card:
    """Set the text of `box` in lines."""
    if box.form == "entry":
        lines = _entry_lines(box)
    elif box.form == "card":
        lines = _card_lines(box, narrow)
    else:
        lines = _pill_lines(box, narrow)
    if box.alert:
        role = "alert" if box.is_alarming else "muted"
        lines.append(Line((span(box.alert, role),), () if box.form == "card" else None, _ROW))
    height = sum(line.height for line in lines)
    text = max(width_of(n.left) + (width_of(n.right) + _GAP if n.right else 0) for n in lines)
    if box.form == "junction" and len(lines) == 1 and text < 12:
        return Card(tuple(lines), height, height)
    return Card(tuple(lines), ceil(text) + 2 * PADDING + (0 if box.form == "card" else 4), height)


def _card_lines(box: Box, narrow: bool) -> list[Line]:
    widest = _WIDEST["narrow" if narrow else "card"]
    words = []
    for number, name in enumerate(box.title):
        word = [span(shortened(name.text, 44), "title", name.symbol)]
        words.append([span(" · ", "muted"), *word] if number else word)
    if box.repeat > 1:
        words[-1].append(span(f" ×{box.repeat}", "repeat"))
    corner = [span(box.settings, "muted")] if box.settings else []
    if box.tag or box.opens is not None:
        corner.append(span(f"{' ' * bool(corner)}{box.tag or '›'}", "tag"))
    rows = _wrapped(words, widest)
    lines = [Line(row, (), _HEAD if row is rows[0] else _ROW - 2, box.family) for row in rows]
    free = (line for line in lines if width_of([*line.left, *corner]) + _GAP <= widest + 20)
    if beside := next(free, lines[0] if not box.settings else None):
        lines[lines.index(beside)] = beside._replace(right=tuple(corner))
    else:
        lines.append(Line((), tuple(corner), _ROW - 2, box.family))
    path = (span(short_path(box.path, 18 if narrow else 30), "muted"),) if box.path else ()
    result = tuple(span(text, "plain") for text in box.results if text)
    if path and result and width_of(path + result) + _GAP > widest + 20:
        lines += [Line(path, (), _ROW - 2), Line((), result, _ROW - 2)]
    elif path or result:
        lines.append(Line(path, result, _ROW))
    remarks = [[span(f"{', ' * bool(i)}{text}", "muted")] for i, text in enumerate(box.remarks)]
    if remarks and len(lines[0].left) and len(rows) == 1:
        head, inline = lines[0], span(f" {', '.join(box.remarks)}", "muted")
        if width_of([*head.left, inline, *(head.right or ())]) + _GAP <= widest - 30:
            lines[0], remarks = head._replace(left=(*head.left, inline)), []
    lines += (Line(row, (), _ROW - 2) for row in _wrapped(remarks, widest))
    lines += (Line((span(text, "plain"),), (), _ROW, fill) for text, fill in box.details)
    return lines


def _pill_lines(box: Box, narrow: bool) -> list[Line]:
    name = box.title[0]
    head = [span(short_path(name.text, 32), "title", name.symbol)]
    if box.repeat > 1:
        head.append(span(f" ×{box.repeat}", "repeat"))
    if box.settings:
        head.append(span(f" {box.settings}", "muted"))
    result = "".join(box.results)
    whole = (*head, span(f" {result}", "plain")) if result else tuple(head)
    if result and width_of(whole) > (_WIDEST["narrow"] + 20 if narrow else _WIDEST["card"]):
        return [Line(tuple(head), None, _ROW), Line((span(result, "plain"),), None, _ROW)]
    return [Line(whole, None, _PILL if box.form == "pill" else _JUNCTION)]


def _entry_lines(box: Box) -> list[Line]:
    name = box.title[0]
    words = [[span(shortened(name.text, 80), "title", name.symbol)]]
    # Break after commas, and inside a value only when it is too long for a line.
    words += (
        [span(text, "head")]
        for text in re.findall(r".{1,48}?(?:,(?= \w+=)|$)|.{1,48}", box.settings, re.S)
    )
    rows = _wrapped(words, _WIDEST["entry"], strip=" ")
    lines = [Line(row, None, _HEAD if len(rows) == 1 else _ROW, box.family) for row in rows]
    fill = box.family if box.family in ("parameter", "saved") else ""
    if box.path:
        lines.append(Line((span(short_path(box.path, 56), "muted"),), None, _ROW - 2, fill))
    texts = [(text, fill) for text in box.results if text] + list(box.details)
    return lines + [Line((span(shortened(t, 72), "plain"),), None, _ROW - 1, f) for t, f in texts]


def _wrapped(
    words: Sequence[Sequence[Span]], widest: float, strip: str = " ·,"
) -> list[tuple[Span, ...]]:
    rows: list[list[Span]] = []
    for word in words:
        if rows and width_of([*rows[-1], *word]) <= widest:
            rows[-1] += word
        elif rows:
            first = word[0]._replace(text=word[0].text.lstrip(strip))
            rows.append([first, *word[1:]] if first.text else list(word[1:]))
        else:
            rows.append(list(word))
    return [tuple(row) for row in rows]
