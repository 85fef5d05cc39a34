"""A table with one row for each of several models."""

from collections.abc import Collection, Sequence

from sphinx_modelgraph.analysis.costs import Costs, batch_axis
from sphinx_modelgraph.analysis.facts import facts_of
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.graph import Graph, Symbol
from sphinx_modelgraph.request import format_bytes
from sphinx_modelgraph.view.table import Column, Table
from sphinx_modelgraph.view.tables.columns import (
    COST_COLUMNS,
    Cell,
    Entry,
    chosen_columns,
    cost_cells,
    count_cell,
    row_of,
    sorted_entries,
    used_columns,
)
from sphinx_modelgraph.view.tables.names import short_names
from sphinx_modelgraph.view.wording.basis import cost_notes, value_notes
from sphinx_modelgraph.view.wording.text import cache_text, listed, printable, shape_text, shortened

#: A model's name, and its run; None if it could not be traced.
NamedGraph = tuple[str, Graph | None]

_COLUMNS = {
    "model": Column("Model", is_name=True),
    "input": Column("Input"),
    "parameters": Column("Parameters", numeric=True),
    "active-parameters": Column("Active parameters", numeric=True),
    "cache-per-token": Column("Cache per token", numeric=True),
    **COST_COLUMNS,
    "size": Column("Size", numeric=True),
    "output": Column("Output shape"),
}
_DEFAULT = ("model", "input", "parameters", "flops", "flops-per-sample", "size", "output")
_MOST_TENSORS = 3


def zoo_table(models: Sequence[NamedGraph], columns: Sequence[str] = (), sort: str = "") -> Table:
    """A table of variants whose names are targets, which it shortens."""
    names = short_names([target for target, _ in models])
    named = [(name, graph) for name, (_, graph) in zip(names, models, strict=True)]
    return variants_table(named, columns, sort)


def variants_table(
    models: Sequence[NamedGraph], typed: Sequence[str] = (), sort: str = ""
) -> Table:
    """One row for each model under the name given, with the columns that were `typed`."""
    columns = chosen_columns(typed or _DEFAULT, _COLUMNS)
    if not typed and not any(batch_axis(graph) for _, graph in models if graph):
        del columns["flops-per-sample"]
    used = used_columns(columns, sort, _COLUMNS)
    entries = [_entry(name, graph, used) for name, graph in models]
    symbols = {
        entry.symbol: graph.symbols.get(entry.symbol, Symbol())
        for entry, (_, graph) in zip(entries, models, strict=True)
        if graph and entry.symbol
    }
    rows = tuple(row_of(entry, columns) for entry in sorted_entries(entries, sort, _COLUMNS))
    notes = tuple(map(printable, _notes(models, columns)))
    return Table(tuple(columns.values()), rows, None, notes, symbols)


def _entry(name: str, graph: Graph | None, used: Collection[str]) -> Entry:
    if graph is None:
        return Entry({"model": Cell(name)})
    flow = Flow(graph)
    cells = {
        "model": Cell(name),
        "input": _tensors(graph, "input"),
        "parameters": count_cell(graph.parameters),
        "size": Cell(format_bytes(graph.size), graph.size),
        "output": _tensors(graph, "output"),
    }
    cells |= cost_cells(Costs(Plumbing(flow, hide=False)), flow.steps, used)
    if "active-parameters" in used or "cache-per-token" in used:
        cells |= _facts(graph)
    return Entry(cells, next((module.symbol for module in graph.modules if not module.path), ""))


def _facts(graph: Graph) -> dict[str, Cell]:
    facts = facts_of(graph)
    cells = {"active-parameters": count_cell(facts["active_parameters"])}
    if elements := facts["cache_per_token"]:
        cells["cache-per-token"] = Cell(cache_text(elements), elements)
    return cells


def _tensors(graph: Graph, kind: str) -> Cell:
    """The shapes of a model's first few inputs or outputs."""
    shapes = [
        str(node.facts.get("type", "str")) if result.dtype == "str" else shape_text(result)
        for node in graph.nodes
        if node.kind == kind
        for result in node.outputs
    ]
    more = f" and {len(shapes) - _MOST_TENSORS} more" if shapes[_MOST_TENSORS:] else ""
    return Cell(", ".join(shapes[:_MOST_TENSORS]) + more)


def _notes(models: Sequence[NamedGraph], columns: Collection[str]) -> list[str]:
    notes = []
    if failed := [name for name, graph in models if graph is None]:
        notes.append(f"{listed(failed, 8)} could not be traced.")
    uncounted = [
        name for name, graph in models if graph and any(n.kind == "uncounted" for n in graph.notes)
    ]
    if uncounted and "parameters" in columns:
        notes.append(f"Some weights of {listed(uncounted, 8)} could not be counted.")
    if "active-parameters" in columns:
        notes.append("Active parameters leave out the experts that one token does not use.")
    if "cache-per-token" in columns:
        notes.append("The cache is that of keys and values, at 16 bits.")
    if "size" in columns:
        notes.append("Size is that of the parameters and buffers.")
    varying = [name for name, graph in models if graph and value_notes(graph)]
    if varying and not {*COST_COLUMNS, "output"}.isdisjoint(columns):
        notes.append(f"The sizes or the path of {listed(varying, 8)} depend on the dummy values.")
    notes += cost_notes([graph for _, graph in models if graph], columns)
    return notes + _worked_out_notes(models)


def _worked_out_notes(models: Sequence[NamedGraph]) -> list[str]:
    """One sentence for each choice that tracing made, with the models that it made it for."""
    names: dict[str, list[str]] = {}
    for name, graph in models:
        for option, value in graph.worked_out.items() if graph else ():
            names.setdefault(f":{option}: {value}", []).append(shortened(name, 40))
    return [
        f"Worked out for {'all' if len(each) == len(models) else listed(each)}: {choice}."
        for choice, each in names.items()
    ]
