"""Keeps pictures and tables inside a LaTeX page."""

import re

from docutils import nodes
from sphinx import addnodes

from sphinx_modelgraph.view import Table

# Sphinx shrinks a picture to the height of the whole page, which leaves no room for its caption.
_MEASURE = r"\setbox0=\hbox{"
_SHRINK = r"}\ifdim\ht0>.86\textheight\resizebox{!}{.86\textheight}{\box0}\else\leavevmode\box0\fi"
_WIDEST_COLUMN = 28


def _raw(text: str) -> nodes.raw:
    return nodes.raw("", text, format="latex")


def fit_to_page(image: nodes.image) -> None:
    """Bound the height of `image`, the first child of a figure."""
    figure = image.parent
    figure[:1] = [_raw(_MEASURE), image, _raw(_SHRINK)]
    if len(figure) == 3 and not figure["ids"] and figure.get("align", "center") == "center":
        # With no caption to find it by, it must not float away from its text.
        figure.replace_self([_raw(r"\begin{center}"), *figure.children, _raw(r"\end{center}")])


def breakable(text: str) -> list[nodes.Node]:
    """`text`, with leave to break the line inside paths and shapes."""
    parts: list[nodes.Node] = []
    for part in re.split(r"(?<=[._×])(?=\D)|(?<=×)", text):
        parts += [nodes.Text(part), _raw(r"\allowbreak{}")]
    return parts[:-1]


def fit_table(node: nodes.Element, table: Table) -> None:
    """Share the line among the columns by their content, and set the numbers to the right."""
    rows = [*table.rows, *filter(None, [table.total])]
    widths = []
    for index, column in enumerate(table.columns):
        cells = (len(row.cells[index]) + (0 if index else 2 * row.indent) for row in rows)
        widths.append(3 + min(_WIDEST_COLUMN, max(*map(len, column.title.split()), *cells, 1)))
    columns = (
        rf">{{\small\ragged{'left' if column.numeric else 'right'}\arraybackslash}}"
        rf"\X{{{width}}}{{{sum(widths)}}}"
        for column, width in zip(table.columns, widths, strict=True)
    )
    node.parent.insert(node.parent.index(node), addnodes.tabular_col_spec(spec="".join(columns)))
