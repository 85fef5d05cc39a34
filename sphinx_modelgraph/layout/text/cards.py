"""The lines of text in a box, and its size. Lengths are CSS pixels, and points in Graphviz."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.layout.text.font_metrics import text_width
from sphinx_modelgraph.request.css_colours import ink_on
from sphinx_modelgraph.typeset import Typeset, joined
from sphinx_modelgraph.view.figure import Box, Style
from sphinx_modelgraph.view.wording.text import printable, short_path, shortened

#: Font size and boldness of each role that text has.
FONTS = {
    "title": (13, True),
    "repeat": (13, True),
    "head": (13, False),
    "plain": (12, False),
    "muted": (12, False),
    "alert": (12, True),
    "tag": (12, True),
    "condition": (12, True),
    "added": (12, True),
    "removed": (12, True),
    "changed": (12, True),
}
# On a colour of the author's, text is black or white in either theme, in any of these fonts.
_INKED = {FONTS[role]: role for role in ("title", "head", "plain", "tag")}
INKED_ROLES = {f"{role}-{ink}": ink for role in _INKED.values() for ink in ("black", "white")}
FONTS |= {role: FONTS[role.partition("-")[0]] for role in INKED_ROLES}
PADDING = 8
_GAP = 14
_HEAD, _ROW, _PILL, _JUNCTION = 22, 19, 26, 22
_MATH_ROW = 21
_WIDEST = {"roomy": 290, "tight": 290, "narrow": 128, "flat": 440, "entry": 300}
_PAPER_WIDEST = {"paper": 150, "paper-narrow": 84, "paper-slim": 50, "paper-flat": 210}
_PAPER_PADDING, _PAPER_ROW = 6, 15
# A line with text at both ends may be this much wider.
_OVERHANG = 20
# What the styles other than "roomy" take off the height of a line.
_TRIM = 3


class Span(NamedTuple):
    """Text in one style, which may be `Typeset`. `symbol` is what it links to."""

    text: str
    role: str
    symbol: str = ""


class Line(NamedTuple):
    """One row of a box: `left` is centred when `right` is None. `fill` is a family, or ""."""

    left: tuple[Span, ...]
    right: tuple[Span, ...] | None
    height: int
    fill: str = ""


class Card(NamedTuple):
    """A box's lines, and the least size that holds them."""

    lines: tuple[Line, ...]
    width: int
    height: int


def span(text: str, role: str, symbol: str = "") -> Span:
    """A span whose text is one printable line."""
    if isinstance(text, Typeset):
        pieces = (printable(piece) if isinstance(piece, str) else piece for piece in text.pieces)
        return Span(Typeset(*pieces), role, symbol)
    return Span(printable(text), role, symbol)


def has_math(spans: Iterable[Span]) -> bool:
    """Whether any of `spans` is typeset."""
    return Typeset in [type(span.text) for span in spans]


def width_of(spans: Iterable[Span]) -> float:
    """The width of spans set side by side."""
    width: float = 0
    for text, role, _ in spans:
        width += text_width(text, *FONTS[role])
    return width


def card_of(box: Box, style: Style) -> Card:
    """Set the text of `box` in lines."""
    # Boxes with the same words share a card, whatever they stand for.
    return _card(replace(box, id="", nodes=(), tooltip=(), frame=None, opens=None), style)


@lru_cache(maxsize=2048)
def _card(box: Box, style: Style) -> Card:
    if box.colour:
        return _coloured(_card(replace(box, colour=""), style), box)
    if box.gives and box.family == "input" and style in _PAPER_WIDEST:
        # A paper sets the letter beside the input's name, and says no more.
        return _card(replace(box, gives="", takes=(box.gives,)), style)
    if box.gives or box.takes:
        return _with_letters(_card(replace(box, gives="", takes=()), style), box)
    if style in _PAPER_WIDEST and box.form in ("card", "pill"):
        return _paper_card(box, style)
    if box.form == "entry":
        lines = _entry_lines(box)
    elif style in _PAPER_WIDEST:
        lines = _pill_lines(box, "tight")
        if len(box.heading) > 1:
            lines = [line._replace(left=tuple(map(_as_in_print, line.left))) for line in lines]
    elif box.form == "card":
        lines = _card_lines(box, style)
    else:
        lines = _pill_lines(box, style)
    if box.alert:
        role = "alert" if box.is_alarming else "muted"
        lines.append(Line((span(box.alert, role),), () if box.form == "card" else None, _ROW))
    if style != "roomy" and box.form != "junction" and (lines[1:] or box.form == "pill"):
        lines = [Line(n.left, n.right, max(16, n.height - _TRIM), n.fill) for n in lines]
    lines = list(map(_with_room_for_math, lines))
    height = sum(line.height for line in lines)
    text = max(width_of(n.left) + (width_of(n.right) + _GAP if n.right else 0) for n in lines)
    if box.form == "junction" and len(lines) == 1 and text < 12:
        return Card(tuple(lines), height, height)
    return Card(tuple(lines), ceil(text) + 2 * PADDING + (0 if box.form == "card" else 4), height)


def _with_letters(card: Card, box: Box) -> Card:
    """The card with the letters of its conditions, each with room for a circle around it."""

    def letters(texts: Sequence[str]) -> tuple[Span, ...]:
        return tuple(Span(f"\u2002\u2002{text}", "condition") for text in texts)

    def width(line: Line) -> int:
        right = width_of(line.right) + _GAP if line.right else 0
        return ceil(width_of(line.left) + right) + 2 * PADDING + 4 * (line.right is None)

    lines, height = list(card.lines), card.height
    if taken := letters(box.takes):
        marked = [
            line._replace(left=line.left + taken)
            if line.right is None
            else line._replace(right=line.right + taken)
            for line in lines
        ]
        at = min(range(len(lines)), key=lambda number: max(card.width, width(marked[number])))
        lines[at] = marked[at]
    if box.gives:
        words = (Span("to boxes marked", "muted"), *letters([box.gives]))
        lines.append(Line(words, None, _ROW, lines[-1].fill if lines[-1].right is None else ""))
        height += _ROW
    return Card(tuple(lines), max(card.width, *map(width, lines)), height)


def _coloured(card: Card, box: Box) -> Card:
    """The card with the box's own colour in place of its family's, and text that reads on it."""
    ink = ink_on(box.colour) if box.colour.startswith("#") else ""

    def inked(spans: tuple[Span, ...]) -> tuple[Span, ...]:
        return tuple(s._replace(role=f"{_INKED[FONTS[s.role]]}-{ink}") if ink else s for s in spans)

    lines = (
        Line(inked(line.left), line.right and inked(line.right), line.height, box.colour)
        if line.fill == box.family or box.form in ("pill", "junction")
        else line
        for line in card.lines
    )
    return Card(tuple(lines), card.width, card.height)


def _with_room_for_math(line: Line) -> Line:
    if has_math([*line.left, *(line.right or ())]):
        return line._replace(height=max(line.height, _MATH_ROW))
    return line


def _card_lines(box: Box, style: Style) -> list[Line]:
    """A coloured head with the title, what the box computes, its path and result, and remarks."""
    words = _title_words(box)
    # A long name makes the card wide in any case, and the other lines may use that.
    widest = max(_WIDEST[style], *map(width_of, words))
    if box.family == "attention" and " " in box.heading and widest > _WIDEST[style]:
        # The core of attention is stretched under its three branches, however narrow they are.
        widest = max(widest, _WIDEST["tight"])
    rows = _title_rows(words, widest)
    settings, tag = _spans(box.settings, "muted"), _spans(box.tag, "tag")
    path = _spans(short_path(box.path, 18 if style == "narrow" else 30), "muted")
    result = _spans("".join(box.results), "plain")

    def fits(left: Sequence[Span], right: Sequence[Span]) -> bool:
        return width_of([*left, *right]) + _GAP <= widest + _OVERHANG

    said = [row for text in box.lines for row in _phrases(text, widest + _OVERHANG)]
    body = [Line(row, (), _ROW - 2) for row in said]
    left, right = _spaced(rows[0], settings), _spaced(path, result, tag)
    is_brief = not (path and (result or settings)) and not said
    if len(rows) == 1 and (style == "flat" or is_brief) and fits(left, right):
        if not (path or result):
            left, right = rows[0], _spaced(settings, tag)
        lines = [Line(left, right, _HEAD, box.family), *body]
    else:
        lines = [Line(row, (), _HEAD if row is rows[0] else _ROW - 2, box.family) for row in rows]
        corner = _spaced(settings, tag)
        free = (line for line in lines if fits(line.left, corner))
        if beside := next(free, None if settings else lines[0]):
            lines[lines.index(beside)] = beside._replace(right=corner)
        elif not path and not said and result and fits(settings, result):
            lines[0], path = lines[0]._replace(right=tag), settings
        else:
            lines.append(Line((), corner, _ROW - 2, box.family))
        lines += _with_foot(body, path, result, fits)
    remarks = joined(", ", box.remarks)
    for number in (0, len(lines) - 1) if len(rows) == 1 and remarks else ():
        after_path = "· " * (lines[number].left == path != ())
        inline = _spaced(lines[number].left, _spans(after_path + remarks, "muted"))
        if fits(inline, lines[number].right or ()):
            lines[number], remarks = lines[number]._replace(left=inline), ""
            break
    lines += (Line(row, (), _ROW - 2) for row in _phrases(remarks, widest))
    if all(map(has_math, words)) and not any(line.right for line in lines[: len(rows)]):
        lines[: len(rows)] = (line._replace(right=None) for line in lines[: len(rows)])
    details = [Line(_spans(text, "plain"), (), _ROW, fill) for text, fill in box.details]
    if [line.fill for line in details] == ["", ""] and fits(details[0].left, details[1].left):
        details = [details[0]._replace(right=details[1].left)]
    return lines + details


def _paper_card(box: Box, style: Style) -> Card:
    """A title, and under or beside it the few other words, all centred on the box's colour."""
    words = [[_as_in_print(part) for part in word] for word in _title_words(box)]
    if len(box.title) == 1 and len(words[0]) <= 2 and not has_math(words[0]):
        # One name may break at its spaces, and before its count.
        name, *count = words[0]
        pieces = [
            name._replace(text=text) for text in re.split(r"(?= )|(?<=[a-z])(?=Norm$)", name.text)
        ]
        words = [[piece] for piece in (*pieces, *count)] or words
    widest = max(_PAPER_WIDEST[style], *map(width_of, words))
    rows = [_merged(row) for row in _title_rows(words, widest)]
    formulas = [line for line in box.lines if isinstance(line, Typeset)]
    rows += (_spans(line, "plain") for line in formulas)
    lines_in_words = (line for line in box.lines if line not in formulas)
    said = [box.settings, box.path, *box.results, *lines_in_words, *box.remarks]
    text = joined(", ", filter(None, [*said, *(text for text, _ in box.details)]))
    beside = _spaced(rows[-1], _spans(text, "muted"))
    if text and style == "paper-flat" and width_of(beside) <= widest:
        rows[-1] = beside
    else:
        rows += _phrases(
            text, max(widest, _PAPER_WIDEST["paper-narrow"]) + _OVERHANG * (style != "paper-slim")
        )
    rows += [_spans(box.alert, "alert" if box.is_alarming else "muted")] if box.alert else []
    fill = box.family if box.form == "card" else ""
    lines = tuple(_with_room_for_math(Line(row, None, _PAPER_ROW, fill)) for row in rows)
    width = ceil(max(map(width_of, rows))) + 2 * (_PAPER_PADDING if fill else 2)
    height = sum(line.height for line in lines) + (7 if fill else 3)
    # A box that is as wide as it is high would be taken for a circle.
    return Card(lines, width + (width == height), height)


def _as_in_print(part: Span) -> Span:
    """A title is not bold in a paper, and its count is."""
    return part._replace(role={"title": "head", "repeat": "title"}.get(part.role, part.role))


def _merged(row: Sequence[Span]) -> tuple[Span, ...]:
    """Neighbours of one style as one span."""
    runs = (list(run) for _, run in groupby(row, lambda part: part[1:]))
    return tuple(run[0]._replace(text=joined("", (part.text for part in run))) for run in runs)


def _title_words(box: Box) -> list[list[Span]]:
    """The parts of a title between which a line may break, as in "(Conv2d · ReLU) ×2"."""
    words = []
    for number, name in enumerate(box.title):
        word = [span(shortened(name.text, 44), "title", name.symbol)]
        words.append([span(" · ", "muted"), *word] if number else word)
    if box.repeat > 1:
        if len(words) > 1:
            words[0].insert(0, span("(", "muted"))
            words[-1].append(span(")", "muted"))
        words[-1].append(span(f" ×{box.repeat}", "repeat"))
    return words


def _title_rows(words: Sequence[Sequence[Span]], widest: float) -> list[tuple[Span, ...]]:
    """The lines of a title. Each line of a formula has one to itself."""
    return _wrapped(words, 0 if all(map(has_math, words)) else widest)


def _with_foot(
    body: list[Line],
    path: tuple[Span, ...],
    result: tuple[Span, ...],
    fits: Callable[[Sequence[Span], Sequence[Span]], bool],
) -> list[Line]:
    """The lines below a card's head, with the path and the result in as few more as can be."""
    if body and not (path and result) and fits(body[-1].left, path or result):
        return [*body[:-1], Line(body[-1].left, path or result, _ROW)]
    if path and result and not fits(path, result):
        return [*body, Line(path, (), _ROW - 2), Line((), result, _ROW - 2)]
    return [*body, Line(path, result, _ROW)] if path or result else body


def _phrases(text: str, widest: float) -> list[tuple[Span, ...]]:
    """Text in lines that break after commas, and at spaces only where a phrase is too long."""
    if isinstance(text, Typeset):
        return [(span(text, "plain"),)]
    if not text:
        return []
    words: list[str] = []
    for phrase in filter(None, re.split(r"(?<=,)(?= )", text)):
        is_short = width_of([span(phrase, "muted")]) <= widest
        words += [phrase] if is_short else re.findall(r" ?[^ ]{1,44}", phrase)
    rows = _wrapped([[span(word, "muted")] for word in words], widest, strip=" ")
    return [(span("".join(part.text for part in row), "muted"),) for row in rows]


def _spans(text: str, role: str) -> tuple[Span, ...]:
    return (span(text, role),) if text else ()


def _spaced(*parts: Sequence[Span]) -> tuple[Span, ...]:
    """`parts` in a row, with an en space, which SVG does not collapse, between them."""
    spans: list[Span] = []
    for first, *rest in filter(None, parts):
        spans += [Span("\u2002" + first.text, first.role, first.symbol) if spans else first, *rest]
    return tuple(spans)


def _pill_lines(box: Box, style: Style) -> list[Line]:
    name = box.title[0]
    is_long_path = len(name.text) > 24 and not isinstance(name.text, Typeset)
    outer, _, last = name.text.rpartition(".") if is_long_path else ("", "", name.text)
    above = [Line((span(f"{short_path(outer, 24)}.", "muted"),), None, _ROW)] if outer else []
    head = [span(shortened(last, 40), "title", name.symbol)]
    if box.repeat > 1:
        head.append(span(f" ×{box.repeat}", "repeat"))
    if box.settings:
        head = [*_spaced(head, _spans(box.settings, "muted"))]
    result = "".join(box.results)
    whole = _spaced(head, _spans(result, "plain"))
    if result and width_of(whole) > _WIDEST[style] + _OVERHANG:
        return [*above, Line(tuple(head), None, _ROW), Line((span(result, "plain"),), None, _ROW)]
    return [*above, Line(whole, None, _PILL if box.form == "pill" and not above else _JUNCTION)]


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


def stripped(text: str, characters: str) -> str:
    """`text` without `characters` at its start, and with its mathematics."""
    if not isinstance(text, Typeset):
        return text.lstrip(characters)
    first, *rest = text.pieces
    return Typeset(first.lstrip(characters), *rest) if isinstance(first, str) else text


def _wrapped(
    words: Sequence[Sequence[Span]], widest: float, strip: str = " ·,"
) -> list[tuple[Span, ...]]:
    rows: list[list[Span]] = []
    for word in words:
        if rows and width_of([*rows[-1], *word]) <= widest:
            rows[-1] += word
        elif rows:
            first = word[0]._replace(text=stripped(word[0].text, strip))
            rows.append([first, *word[1:]] if first.text else list(word[1:]))
        else:
            rows.append(list(word))
    return [tuple(row) for row in rows]
