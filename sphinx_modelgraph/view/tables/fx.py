"""The table of a complete fx graph, with a row for each node."""

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.graph import Node
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.table import Column, Table
from sphinx_modelgraph.view.tables.columns import (
    Cell,
    Entry,
    chosen_columns,
    row_of,
    sorted_entries,
)
from sphinx_modelgraph.view.wording.text import result_text, shortened

_COLUMNS = {
    name: Column(name.capitalize()) for name in ("opcode", "name", "target", "arguments", "result")
}
_OPCODES = {"input": "placeholder", "output": "output"}


def fx_table(flow: Flow, scope: Scope, view: ViewOptions) -> Table:
    """The nodes of `scope` as fx has them."""
    details = {"shapes", "dtype", *view.show} - set(view.hide)

    def entry(node: Node) -> Entry:
        results = ", ".join(result_text(result, details) for result in node.outputs)
        opcode = node.opcode or _OPCODES.get(node.kind, "get_attr")
        texts = (opcode, node.name or node.id, node.target or node.name, node.arguments, results)
        return Entry(dict(zip(_COLUMNS, (Cell(shortened(t, 200)) for t in texts), strict=True)))

    nodes = [flow.nodes[op] for op in scope.ops] if view.focus else flow.nodes
    columns = chosen_columns(view.columns, _COLUMNS) or _COLUMNS
    entries = sorted_entries(list(map(entry, nodes)), view.sort, _COLUMNS)
    return Table(tuple(columns.values()), tuple(row_of(each, columns) for each in entries))
