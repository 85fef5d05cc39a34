"""Boxes as Graphviz HTML-table labels."""

from collections.abc import Sequence
from html import escape
from math import ceil

from sphinx_modelgraph.draw.palette import FILLS, INKS
from sphinx_modelgraph.layout.cards import FONTS, PADDING, Card, Line, Span, width_of

_TIGHT = 'CELLBORDER="0" CELLSPACING="0" CELLPADDING="0"'


def table_label(card: Card, border: str, blank: bool) -> str:
    """The label of a box, with a `border` colour unless the node's shape draws one.

    A `blank` label has cells of exactly the card's size and no text, so no font affects it.
    Otherwise cells grow where the machine's fonts are wider than Arial.
    """
    rows = []
    for line in card.lines:
        fill = f' BGCOLOR="{FILLS[line.fill]}"' if line.fill else ""
        content = "" if blank else _cells(line, card.width)
        rows.append(
            f'<TR><TD WIDTH="{card.width}" HEIGHT="{line.height}"{fill}>{content}</TD></TR>'
        )
    look = f'BORDER="1" COLOR="{border}" BGCOLOR="{FILLS["body"]}"' if border else 'BORDER="0"'
    return f"<<TABLE {look} {_TIGHT}>{''.join(rows)}</TABLE>>"


def text_label(lines: Sequence[Sequence[Span]]) -> str:
    """Lines of text with no border, for titles and notes."""
    rows = "".join(f'<TR><TD HEIGHT="16">{_text(line)}</TD></TR>' for line in lines)
    return f'<<TABLE BORDER="0" {_TIGHT}>{rows}</TABLE>>'


def _cells(line: Line, width: int) -> str:
    """Graphviz spreads spare width over all cells, so each is given its share outright."""
    margin = f'<TD WIDTH="{PADDING}"></TD>'
    room = width - 2 * PADDING
    if not line.right:
        align = "CENTER" if line.right is None else "LEFT"
        cells = f'<TD ALIGN="{align}" WIDTH="{room}">{_text(line.left)}</TD>'
    else:
        right = ceil(width_of(line.right))
        cells = (
            f'<TD ALIGN="LEFT" WIDTH="{room - right - PADDING}">{_text(line.left)}</TD>{margin}'
            f'<TD ALIGN="RIGHT" WIDTH="{right}">{_text(line.right)}</TD>'
        )
    return f'<TABLE BORDER="0" {_TIGHT}><TR>{margin}{cells}{margin}</TR></TABLE>'


def _text(spans: Sequence[Span]) -> str:
    parts = []
    # Graphviz drops the whole table, and still succeeds, if a FONT or B is empty.
    for span in (span for span in spans if span.text.strip()):
        size, bold = FONTS[span.role]
        # It also expands \N and the like in labels, and older releases reject a lone "]".
        text = escape(span.text).replace("\\", "\\\\").replace("]", "&#93;")
        text = f"<B>{text}</B>" if bold else text
        parts.append(f'<FONT POINT-SIZE="{size}" COLOR="{INKS[span.role]}">{text}</FONT>')
    return "".join(parts)
