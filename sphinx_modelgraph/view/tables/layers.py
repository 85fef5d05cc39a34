"""A table with one row for each layer or block of a model, and their total."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.analysis.costs import Costs, batch_axis
from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.analysis.weight_reads import sharers, weight_reads
from sphinx_modelgraph.errors import ViewError
from sphinx_modelgraph.graph import UNKNOWN_SIZE, Graph, Symbol, Weight
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.compose.choosing import table_contents
from sphinx_modelgraph.view.context import ViewContext, wants_every_node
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
from sphinx_modelgraph.view.tables.fx import fx_table
from sphinx_modelgraph.view.tables.names import layer_name
from sphinx_modelgraph.view.wording.basis import (
    UNKNOWN_SIZE_NOTE,
    cost_notes,
    value_notes,
    worked_out_notes,
)
from sphinx_modelgraph.view.wording.extents import field_text, stride_text, widest_extents, width_of
from sphinx_modelgraph.view.wording.labels import Labeller
from sphinx_modelgraph.view.wording.text import printable

MAX_ROWS = 20_000
_COLUMNS = {
    "layer": Column("Layer", is_name=True),
    "type": Column("Type"),
    "output": Column("Output shape"),
    "parameters": Column("Parameters", numeric=True),
    "trainable": Column("Trainable", numeric=True),
    "frozen": Column("Frozen", numeric=True),
    **COST_COLUMNS,
    "receptive-field": Column("Receptive field", numeric=True),
    "stride": Column("Stride", numeric=True),
}


class _Layer(NamedTuple):
    """The words of a row, and the operations and weights that it counts."""

    name: str
    type: str = ""
    result: str = ""
    ops: Sequence[int] = ()
    weights: Iterable[Weight] = ()
    symbol: str = ""
    results: Sequence[Outlet] = ()


def layer_table(graph: Graph, view: ViewOptions) -> Table:
    """One row for each layer or block that `view` leaves shut."""
    is_complete = wants_every_node(graph, view)
    context = ViewContext(graph, view, is_complete)
    flow, scope, labeller = context.flow, context.scope, context.labeller
    if is_complete and len(scope.ops) > MAX_ROWS:
        raise ViewError(
            f"This table has {len(scope.ops):,} rows, and the limit is {MAX_ROWS:,}. "
            "Use depth auto or a small number, or focus on one submodule."
        )
    if is_complete and graph.tracer == "fx":
        table = fx_table(flow, scope, view)
    else:
        layers = _operations(scope, labeller) if is_complete else _boxes(context)
        table = _counted([*layers, *_remainder(layers, scope, flow)], labeller, view)
    notes = (*table.notes, *worked_out_notes(graph)) if "notes" not in view.hide else ()
    return replace(table, notes=tuple(map(printable, notes)), warnings=tuple(context.warnings))


def _boxes(context: ViewContext) -> list[_Layer]:
    labeller = context.labeller
    layers = []
    for item in table_contents(context).level.inner:
        box, weights = labeller.box(item), labeller.costs.weights(item).values()
        if box.form == "junction" and not weights:
            continue
        repeat = box.repeat * item.copies
        kind = " ".join(filter(None, [box.heading, box.settings, f"×{repeat}" * (repeat > 1)]))
        if remarks := "; ".join([*box.remarks, *box.lines]):
            kind += f" ({remarks})"
        result, symbol = labeller.item_results_text(item), box.title[0].symbol
        # One loose operation goes by the weight that it reads, if it reads any.
        is_loose = item.kind == "op" and item.copies == 1
        name = box.path if is_loose and box.path else layer_name(item, labeller.costs)
        results = [outlet for twin in item.twins or [item] for outlet in twin.results]
        layers.append(_Layer(name or "(top)", kind, result, item.ops, weights, symbol, results))
    return layers


def _operations(scope: Scope, labeller: Labeller) -> list[_Layer]:
    flow = labeller.flow
    return [
        _Layer(
            node.module or "(top)",
            node.op,
            labeller.results_text([(op, number) for number in range(len(node.outputs))]),
            [op],
            flow.weights_used(op),
            node.symbol,
            [(op, number) for number in range(len(node.outputs))],
        )
        for op in scope.ops
        if op not in labeller.plumbing.reasons and (node := flow.nodes[op])
    ]


def _remainder(layers: list[_Layer], scope: Scope, flow: Flow) -> list[_Layer]:
    """Rows for what no layer counts, so that the total is that of the whole scope."""
    counted = {op for layer in layers for op in layer.ops}
    rest = [op for op in scope.ops if op not in counted]
    # A parameter may also be returned as it is.
    outputs = [index for index, node in enumerate(flow.nodes) if node.kind == "output"]
    readers = [*rest, *(outputs if scope.call.parent is None else ())]
    used = [weight for op in readers for weight in flow.weights_used(op)]
    return [
        _Layer("(other operations)", ops=rest, weights=used),
        _Layer("(not used in this run)", weights=flow.weights_under(scope.module)),
    ]


def _counted(layers: list[_Layer], labeller: Labeller, view: ViewOptions) -> Table:
    """The table of `layers`. A weight counts in the first that uses it, so the rows add up."""
    costs, graph = labeller.costs, labeller.flow.graph
    counted: dict[str, Weight] = {}
    rows, notes = [], []
    found = sharers([weight_reads(labeller.plumbing, layer.ops) for layer in layers])
    sharing = {index for _, indices in found for index in indices[1:]}
    for index, layer in enumerate(layers):
        weights = {weight.name: weight for weight in layer.weights}
        fresh = [weight for name, weight in weights.items() if name not in counted]
        counted |= weights
        if layer.type and len(fresh) < len(weights):
            remark = "shared" if index in sharing else "counted elsewhere"
            layer = layer._replace(type=f"{layer.type} ({remark})")
            what = "Shared weights" if sharing else "Parameters"
            notes = [f"{what} count once, in the first row that uses them."]
        rows.append(layer._replace(weights=fresh))
    has_frozen = not all(weight.trainable for weight in counted.values())
    columns = _columns(view, labeller, has_frozen)
    used = used_columns(columns, view.sort, _COLUMNS)
    entries = [_entry(row, costs, used) for row in rows if _has_content(row, costs, used)]
    ops = [op for layer in layers for op in layer.ops]
    total = _entry(_Layer("Total", ops=ops, weights=counted.values()), costs, used)
    notes += (note.message for note in graph.notes if note.kind == "uncounted")
    if "parameters" in columns and counted and not has_frozen:
        notes.append("All parameters are trainable.")
    if not {*COST_COLUMNS, "output"}.isdisjoint(columns):
        notes += value_notes(graph)
    if "output" in columns and any(UNKNOWN_SIZE in layer.result for layer in layers):
        notes.append(UNKNOWN_SIZE_NOTE)
    return Table(
        tuple(columns.values()),
        tuple(row_of(each, columns) for each in sorted_entries(entries, view.sort, _COLUMNS)),
        row_of(total, columns),
        (*notes, *cost_notes([graph], columns)),
        {e.symbol: graph.symbols.get(e.symbol, Symbol()) for e in entries if e.symbol},
    )


def _has_content(layer: _Layer, costs: Costs, used: Collection[str]) -> bool:
    """Whether a row is a layer, or else has something to add to the total."""
    if layer.type or layer.weights or any(costs.flops(layer.ops)):
        return True
    return "activations" in used and bool(costs.kept_bytes(layer.ops).known)


def _entry(layer: _Layer, costs: Costs, used: Collection[str]) -> Entry:
    size = sum(weight.size for weight in layer.weights)
    frozen = sum(weight.size for weight in layer.weights if not weight.trainable)
    cells = {
        "layer": Cell(layer.name),
        "type": Cell(layer.type),
        "output": Cell(layer.result),
        "parameters": count_cell(size),
        "trainable": count_cell(size - frozen),
        "frozen": count_cell(frozen),
        **cost_cells(costs, layer.ops, used),
    }
    if "receptive-field" in used or "stride" in used:
        cells |= _extent_cells(layer, costs)
    return Entry(cells, layer.symbol)


def _extent_cells(layer: _Layer, costs: Costs) -> dict[str, Cell]:
    cells = {}
    if extents := widest_extents(costs.receptive_fields, layer.results):
        cells["receptive-field"] = Cell(field_text(extents), width_of(extents))
    if stride := stride_text(extents):
        cells["stride"] = Cell(stride, max(extent.stride or 0 for extent in extents))
    return cells


def _columns(view: ViewOptions, labeller: Labeller, has_frozen: bool) -> dict[str, Column]:
    """The columns that the author chose, or else those that have something to tell."""
    if view.columns:
        return chosen_columns(view.columns, _COLUMNS)
    names = ["layer", "type"]
    if {"shapes", "dtype", "grad", "memory-format"}.intersection(labeller.details):
        names.append("output")
    if "params" not in view.hide:
        names += ["parameters", "trainable", "frozen"] if has_frozen else ["parameters"]
    columns = {name: _COLUMNS[name] for name in names}
    if "flops" not in view.hide:
        columns["flops"] = _COLUMNS["flops"]
        if batch_axis(labeller.flow.graph):
            columns["flops-per-sample"] = _COLUMNS["flops-per-sample"]
    return columns
