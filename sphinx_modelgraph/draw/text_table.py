"""A Table as aligned text, Markdown, CSV or LaTeX."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable

from sphinx_modelgraph.draw.latex_text import latex_text
from sphinx_modelgraph.errors import RequestError, suggest
from sphinx_modelgraph.view.table import Table

# What a spreadsheet evaluates: a sign, also in its full-width form or after blanks. A leading
# apostrophe makes it text. Tabs and line breaks are blanks by the time that a cell is made.
_FORMULA = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
#: In LaTeX, a column with a text of more characters than this wraps, at about that width.
_WRAPPED_LENGTH, _WRAPPED_WIDTH = 28, "13em"


def format_table(table: Table, format: str) -> str:
    """`table` in one of `TABLE_FORMATS`."""
    if format not in TABLE_FORMATS:
        raise RequestError(
            f"Unknown table format {format!r}. Choose from {', '.join(TABLE_FORMATS)}."
            + suggest(str(format), TABLE_FORMATS)
        )
    return TABLE_FORMATS[format](table)


def _cells(table: Table) -> list[list[str]]:
    rows = [*table.rows, *([table.total] if table.total else [])]
    return [[column.title for column in table.columns], *(list(row.cells) for row in rows)]


def _columns_taken(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def _padded(table: Table, rows: list[list[str]]) -> list[list[str]]:
    for index, column in enumerate(table.columns):
        width = max(3, *(_columns_taken(row[index]) for row in rows))
        for row in rows:
            space = " " * (width - _columns_taken(row[index]))
            row[index] = space + row[index] if column.numeric else row[index] + space
    return rows


def _text(table: Table) -> str:
    rows = _padded(table, _cells(table))
    rule = ["-" * _columns_taken(title) for title in rows[0]]
    rows.insert(1, rule)
    if table.total:
        rows.insert(-1, rule)
    lines = ["  ".join(row).rstrip() for row in rows]
    return "\n".join([*lines, *([""] if table.notes else []), *table.notes]) + "\n"


def _markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word means nothing to Markdown.
        return re.sub(r"([\\|*`<\[&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)

    rows = _padded(table, [[escaped(cell) for cell in row] for row in _cells(table)])
    rule = [
        "-" * (len(title) - 1) + (":" if column.numeric else "-")
        for title, column in zip(rows[0], table.columns, strict=True)
    ]
    lines = [f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:])]
    notes = ["", escaped(" ".join(table.notes))] if table.notes else []
    return "\n".join(lines + notes) + "\n"


def _csv(table: Table) -> str:
    def plain(cell: str, numeric: bool) -> str:
        if numeric:
            return cell.replace(",", "")
        return f"'{cell}" if _FORMULA.match(cell) else cell

    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(
        [plain(cell, column.numeric) for cell, column in zip(row, table.columns, strict=True)]
        for row in _cells(table)
    )
    return output.getvalue()


def _latex(table: Table) -> str:
    """A `tabular` with booktabs rules, and the notes below it. The document supplies the float."""
    rows = _cells(table)
    wraps = [max(map(len, texts)) > _WRAPPED_LENGTH for texts in zip(*rows, strict=True)]

    def cell(text: str, is_wrapped: bool) -> str:
        if not is_wrapped:
            return latex_text(text)
        # Paths and shapes have no spaces at which a line could break.
        parts = map(latex_text, re.split(r"(?<=[._×])(?=\S)", text))
        wrapped = r"\allowbreak{}".join(parts)
        return rf"\parbox[t]{{{_WRAPPED_WIDTH}}}{{\raggedright\strut {wrapped}\strut}}"

    head, *body = (" & ".join(map(cell, row, wraps)) + r" \\" for row in rows)
    if table.total:
        body.insert(-1, r"\midrule")
    alignments = "".join("r" if column.numeric else "l" for column in table.columns)
    lines = [
        r"% Needs \usepackage{booktabs}. With graphicx, it is scaled down to fit the line.",
        r"\begingroup\providecommand{\resizebox}[3]{#3}\noindent",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{@{{}}{alignments}@{{}}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}\par",
    ]
    if table.notes:
        lines.append(
            rf"\smallskip\footnotesize\raggedright {latex_text(' '.join(table.notes))}\par"
        )
    return "\n".join([*lines, r"\endgroup"]) + "\n"


TABLE_FORMATS: dict[str, Callable[[Table], str]] = {
    "text": _text,
    "markdown": _markdown,
    "csv": _csv,
    "latex": _latex,
}
