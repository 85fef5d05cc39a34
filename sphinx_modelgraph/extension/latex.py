"""Keeps pictures and tables inside a LaTeX page."""

import re

from docutils import nodes
from sphinx import addnodes

from sphinx_modelgraph.view.table import Table

_ALIGNMENTS = {"left": "flushleft", "right": "flushright"}
_WIDEST_COLUMN = 28


def _raw(text: str) -> nodes.raw:
    return nodes.raw("", text, format="latex")


def fit_to_page(image: nodes.image) -> None:
    """Place `image`, the first child of a figure. It was laid out for the page already."""
    figure = image.parent
    # Text does not flow around it: a wrapfigure as tall as a model runs off the page.
    place = _ALIGNMENTS.get(figure.attributes.pop("align", ""), "center")
    figure[:1] = [_raw(rf"\begin{{{place}}}"), image, _raw(rf"\unskip\end{{{place}}}")]
    if len(figure) == 3 and not figure["ids"]:
        # With no caption to find it by, it must not float away from its text.
        figure.replace_self(figure.children)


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
        cells = (len(row.cells[index]) for row in rows)
        widths.append(3 + min(_WIDEST_COLUMN, max(*map(len, column.title.split()), *cells, 1)))
    columns = (
        rf">{{\small\ragged{'left' if column.numeric else 'right'}\arraybackslash}}"
        rf"\X{{{width}}}{{{sum(widths)}}}"
        for column, width in zip(table.columns, widths, strict=True)
    )
    place = node.parent.index(node)
    # A label that is parted from its table is written a second time.
    while place and isinstance(node.parent[place - 1], nodes.target):
        place -= 1
    node.parent.insert(place, addnodes.tabular_col_spec(spec="".join(columns)))
