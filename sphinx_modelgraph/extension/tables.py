"""A table as ordinary docutils nodes, which every builder and theme knows."""

from collections.abc import Sequence

from docutils import nodes

from sphinx_modelgraph.extension.directive_uses import modelgraph_slot
from sphinx_modelgraph.extension.latex import breakable, fit_table
from sphinx_modelgraph.extension.links import Linker
from sphinx_modelgraph.view.table import Row, Table

TABLE_CLASS = "modelgraph-table"


def fill_table(slot: modelgraph_slot, table: Table, linker: Linker, format: str) -> None:
    """Fill the table that holds `slot`, and put its notes after it."""

    def text(cell: str) -> list[nodes.Node]:
        return breakable(cell) if format == "latex" else [nodes.Text(cell)]

    def row(cells: Sequence[list[nodes.Node]]) -> nodes.row:
        node = nodes.row()
        for column, cell in zip(table.columns, cells, strict=True):
            classes = ["modelgraph-number"] if column.numeric else []
            node += nodes.entry("", nodes.paragraph("", "", *cell), classes=classes)
        return node

    def cell_of(line: Row, number: int) -> list[nodes.Node]:
        label = text(line.cells[number])
        if table.columns[number].is_name and line.symbol in table.symbols:
            label = linker.linked(line.symbol, table.symbols[line.symbol], label)
        return label

    body = [row([cell_of(line, n) for n in range(len(line.cells))]) for line in table.rows]
    if table.total:
        body.append(row([[nodes.strong("", cell)] if cell else [] for cell in table.total.cells]))
    head = row([[nodes.Text(column.title)] for column in table.columns])
    widths = [max(len(line[i].astext()) for line in [head, *body]) for i in range(len(head))]
    group = _group(widths, nodes.thead("", head), nodes.tbody("", *body))

    node = slot.parent
    slot.replace_self(group)
    node["classes"] += [TABLE_CLASS, "colwidths-auto"]
    if slot["use"].width:
        node["width"] = slot["use"].width
    if table.notes:
        notes = nodes.paragraph("", " ".join(table.notes), classes=["modelgraph-table-notes"])
        node.parent.insert(node.parent.index(node) + 1, notes)
    if format == "latex":
        fit_table(node, table)
    elif format == "html":
        # Not every theme lets a table that is wider than the column scroll.
        frame = nodes.container(classes=[f"{TABLE_CLASS}-frame"])
        node.parent.replace(node, frame)
        frame += node


def one_cell(content: nodes.paragraph) -> nodes.tgroup:
    """The inside of a table that holds only `content`."""
    return _group([70], nodes.tbody("", nodes.row("", nodes.entry("", content))))


def _group(widths: list[int], *parts: nodes.Element) -> nodes.tgroup:
    columns = [nodes.colspec(colwidth=max(1, width)) for width in widths]
    return nodes.tgroup("", *columns, *parts, cols=len(widths))
