"""Lines of text as Graphviz HTML-table labels."""

from collections.abc import Sequence
from html import escape
from math import ceil

from sphinx_modelgraph.draw.math_text import math_label
from sphinx_modelgraph.draw.palette import INKS, colour_of
from sphinx_modelgraph.layout.text.cards import FONTS, PADDING, Line, Span, width_of
from sphinx_modelgraph.typeset import Run, Typeset

_TIGHT = 'CELLBORDER="0" CELLSPACING="0" CELLPADDING="0"'


def table_label(lines: Sequence[Line], width: int, border: str = "", theme: str = "light") -> str:
    """The label of a box. With a `border` colour it draws the box too, and else only its text.

    Cells grow where the machine's fonts are wider than Arial.
    """
    rows = []
    for line in lines:
        fill = f' BGCOLOR="{colour_of(line.fill, theme)}"' if line.fill and border else ""
        content = _cells(line, width, theme)
        rows.append(f'<TR><TD WIDTH="{width}" HEIGHT="{line.height}"{fill}>{content}</TD></TR>')
    body = colour_of("body", theme)
    look = f'BORDER="1" COLOR="{border}" BGCOLOR="{body}"' if border else 'BORDER="0"'
    return f"<<TABLE {look} {_TIGHT}>{''.join(rows)}</TABLE>>"


def text_label(lines: Sequence[Sequence[Span]], theme: str = "light") -> str:
    """Centred lines of text with no border, for titles and notes."""
    rows = "".join(f'<TR><TD HEIGHT="16">{_text(line, theme)}</TD></TR>' for line in lines)
    return f'<<TABLE BORDER="0" {_TIGHT}>{rows}</TABLE>>'


def _cells(line: Line, width: int, theme: str) -> str:
    """Graphviz spreads spare width over all cells, so each is given its share outright."""
    if line.right is None:
        return _text(line.left, theme)
    margin = f'<TD WIDTH="{PADDING}"></TD>'
    room, left = max(1, width - 2 * PADDING), _text(line.left, theme)
    if not line.right:
        cells = f'<TD ALIGN="LEFT" WIDTH="{room}">{left}</TD>'
    else:
        right = ceil(width_of(line.right))
        cells = (
            f'<TD ALIGN="LEFT" WIDTH="{max(1, room - right - PADDING)}">{left}</TD>{margin}'
            f'<TD ALIGN="RIGHT" WIDTH="{right}">{_text(line.right, theme)}</TD>'
        )
    return f'<TABLE BORDER="0" {_TIGHT}><TR>{margin}{cells}{margin}</TR></TABLE>'


def _text(spans: Sequence[Span], theme: str) -> str:
    parts = []
    # Graphviz drops the whole table, and still succeeds, if a FONT or B is empty.
    for span in (span for span in spans if span.text.strip()):
        size, bold = FONTS[span.role]
        runs = span.text.runs if isinstance(span.text, Typeset) else [Run(span.text, "text")]
        text = "".join(_run(run, size, bold) for run in runs)
        ink = colour_of(INKS.get(span.role, "text"), theme)
        parts.append(f'<FONT POINT-SIZE="{size}" COLOR="{ink}">{text}</FONT>')
    return "".join(parts)


def _run(run: Run, size: float, bold: bool) -> str:
    # Graphviz expands \N and the like in labels, and older releases reject a lone "]".
    text = escape(run.text).replace("\\", "\\\\").replace("]", "&#93;")
    if not text.strip():
        return text
    if run.font != "text":
        return math_label(run, text, size)
    return f"<B>{text}</B>" if bold else text
