"""Text outside boxes: headings, notes and the titles of frames, wrapped into lines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from math import ceil

from sphinx_modelgraph.layout.scene import Rect, Text
from sphinx_modelgraph.layout.text.cards import Span, span, stripped, width_of
from sphinx_modelgraph.typeset import Typeset
from sphinx_modelgraph.view.figure import Arrow, Box, Emphasis, Frame, Panel
from sphinx_modelgraph.view.wording.text import shortened

LINE_HEIGHT = 16
_NOTE_WIDTH = 130
Spans = tuple[Span, ...]
# A word with the spaces before it. One that no column could hold is cut into pieces.
_WORD = re.compile(r" *(?:· )?[^ ]{1,44}")
# The facts of a heading are parted by dots, and a line breaks between them if it can.
_BEFORE_DOT = re.compile(r"(?= · )")


def wrap(spans: Iterable[Span], width: float) -> list[Spans]:
    """Break text into lines of at most `width`. A longer word gets a line of its own."""
    lines: list[list[Span]] = []
    used = 0.0
    for whole in spans:
        for text in _unbroken(whole, width):
            word = Span(text, whole.role, whole.symbol)
            used += width_of([word])
            if not lines or used > width:
                lines.append([word._replace(text=stripped(word.text, " ·"))])
                used = width_of(lines[-1])
            elif (last := lines[-1][-1])[1:] == word[1:]:
                lines[-1][-1] = Span(last.text + text, last.role, last.symbol)
            else:
                lines[-1].append(word)
    return [tuple(line) for line in lines]


def _unbroken(whole: Span, width: float) -> Iterator[str]:
    if isinstance(whole.text, Typeset):
        yield from _typeset_words(whole.text)
        return
    for fact in filter(None, _BEFORE_DOT.split(whole.text)):
        is_short = fact.startswith(" · ") and width_of([whole._replace(text=fact)]) <= width
        yield from [fact] if is_short else _WORD.findall(fact)


def _typeset_words(text: Typeset) -> list[str]:
    """The words of `text`, each with the spaces before it. No line breaks inside mathematics."""
    words = [""]
    for piece in text.pieces:
        if isinstance(piece, str):
            first, *rest = re.split(r"(?<! )(?= )", piece)
            words[-1] += first
            words += rest
        else:
            words[-1] += Typeset(piece)
    return list(filter(None, words))


def wrap_notes(notes: Iterable[str], width: float) -> list[Spans]:
    """The lines of `notes`, each of which starts a new one."""
    return [line for note in notes for line in wrap([span(note, "muted")], width)]


def widest(lines: Iterable[Spans]) -> int:
    """The width of the longest line."""
    return ceil(max([0, *map(width_of, lines)]))


def set_lines(lines: Sequence[Spans], x: float, y: float) -> tuple[Text, ...]:
    """Lines below one another, starting at the top left corner (x, y)."""
    return tuple(
        Text(line, Rect(x, y + number * LINE_HEIGHT, ceil(width_of(line)), LINE_HEIGHT))
        for number, line in enumerate(lines)
    )


def heading_of(panel: Panel) -> Spans:
    """A panel's tag, title and subtitle."""
    tag = [span(panel.tag, "repeat")] if panel.tag else []
    title = span(" " * bool(tag) + shortened(panel.title.text, 80), "title", panel.title.symbol)
    subtitle = [span(f" · {panel.subtitle}", "muted")] if panel.subtitle else []
    return (*tag, title, *subtitle)


def frame_title(frame: Frame) -> Spans:
    """A frame's count and title, such as "32× DecoderLayer"."""
    count = [span(f"{frame.repeat}×", "repeat")] if frame.repeat > 1 else []
    title = span(" " * bool(count) + shortened(frame.title, 120), "plain", frame.symbol)
    return (*count, title) if frame.title else tuple(count)


def note_role(emphasis: Emphasis) -> str:
    """The role of a note's text, which has the colour of a change that it tells of."""
    return emphasis if emphasis in ("added", "removed", "changed") else "muted"


def note_lines(box: Box) -> list[Spans]:
    """The lines of the note beside a box."""
    if not box.note:
        return []
    notes = [box.note] if isinstance(box.note, Typeset) else box.note.splitlines()
    return [line for n in notes for line in wrap([span(n, note_role(box.emphasis))], _NOTE_WIDTH)]


def label_lines(arrow: Arrow) -> list[Spans]:
    """An arrow's label, which is one line at most."""
    return [(span(shortened(arrow.label, 40), "muted"),)] if arrow.label else []
