"""A Graph as rows of text: its layers, or its totals beside those of other models."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

from msgspec import Struct

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.scopes import Scope, select_scope
from sphinx_modelgraph.errors import ViewError
from sphinx_modelgraph.graph import Graph, Node, Symbol, Weight
from sphinx_modelgraph.layout.extent import Extent, Ruler
from sphinx_modelgraph.layout.fitting.build import make_labeller, wants_every_node
from sphinx_modelgraph.layout.fitting.depth import Fitter
from sphinx_modelgraph.request import ViewOptions, format_bytes
from sphinx_modelgraph.view.simplify.outline import Outline
from sphinx_modelgraph.view.wording.labels import Labeller
from sphinx_modelgraph.view.wording.text import (
    listed,
    printable,
    result_text,
    shape_text,
    shortened,
)

MAX_ROWS = 20_000
_ROOM = Extent(inf, 2600)
_FX_OPCODES = {"input": "placeholder", "output": "output"}


class Column(Struct, frozen=True):
    """A column's title, and whether it holds numbers."""

    title: str
    numeric: bool = False


class Row(Struct, frozen=True):
    """One text for each column. `symbol` is what the first links to."""

    cells: tuple[str, ...]
    symbol: str = ""


class Table(Struct, frozen=True):
    """Where there is a `total`, it is the sum of the rows."""

    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    total: Row | None = None
    notes: tuple[str, ...] = ()
    symbols: dict[str, Symbol] = {}
    warnings: tuple[str, ...] = ()


class _Layer(NamedTuple):
    name: str
    type: str
    result: str = ""
    ops: Sequence[int] = ()
    weights: Iterable[Weight] = ()
    symbol: str = ""


def layer_table(graph: Graph, view: ViewOptions) -> Table:
    """One row for each box of the first panel of the same view."""
    flow = Flow(graph)
    scope, warnings = select_scope(flow, view)
    is_complete = wants_every_node(graph, view)
    if is_complete and len(scope.ops) > MAX_ROWS:
        raise ViewError(
            f"This table has {len(scope.ops):,} rows, and the limit is {MAX_ROWS:,}. "
            "Use depth auto or a small number, or focus on one submodule."
        )
    if is_complete and graph.tracer == "fx":
        return _fx_table(flow, scope, view, warnings)
    labeller = make_labeller(flow, view, is_complete)
    layers = _operations(scope, labeller) if is_complete else _boxes(scope, labeller, view)
    listed_ops = {op for layer in layers for op in layer.ops}
    rest = [op for op in scope.ops if op not in listed_ops]
    used = [weight for op in rest for weight in flow.weights_used(op)]
    layers.append(_Layer("(other operations)", "", "", rest, used))
    layers.append(_Layer("(not used in this run)", "", weights=flow.weights_under(scope.module)))
    return _costed(layers, labeller, view, warnings)


def _boxes(scope: Scope, labeller: Labeller, view: ViewOptions) -> list[_Layer]:
    fitter = Fitter(Outline(labeller.plumbing, scope, view), labeller, Ruler())
    root = fitter.outline.root
    is_set = isinstance(view.depth, int)
    draft = fitter.plain(root) if is_set else fitter.fitted(root, _ROOM, is_overview=True)
    layers = []
    for item in draft.items:
        box, weights = labeller.box(item), labeller.costs.weights(item).values()
        if box.form == "pill" or (box.form == "junction" and not weights):
            continue
        repeat = box.repeat * item.copies
        kind = " ".join(filter(None, [box.heading, box.settings, f"×{repeat}" * (repeat > 1)]))
        kind += f" ({', '.join(box.remarks)})" if box.remarks else ""
        result, symbol = labeller.results_text(item.results), box.title[0].symbol
        name = box.path or labeller.flow.nodes[item.ops[0]].module or "(top)"
        layers.append(_Layer(name, kind, result, item.ops, weights, symbol))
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
        )
        for op in scope.ops
        if op not in labeller.plumbing.reasons and (node := flow.nodes[op])
    ]


def _costed(
    layers: list[_Layer], labeller: Labeller, view: ViewOptions, warnings: list[str]
) -> Table:
    """Count each weight in the first layer that uses it, so that the rows add up."""
    flow = labeller.flow
    counted: set[str] = set()
    entries = []
    shares = False
    for layer in layers:
        weights = {weight.name: weight for weight in layer.weights}
        fresh = [weight for name, weight in weights.items() if name not in counted]
        counted.update(weights)
        size = sum(weight.size for weight in fresh)
        frozen = sum(weight.size for weight in fresh if not weight.trainable)
        flops, unknown = labeller.costs.flops(layer.ops)
        if layer.type and len(fresh) < len(weights):
            layer, shares = layer._replace(type=f"{layer.type} (shared)"), True
        if layer.type or size or flops or unknown:
            entries.append((layer, (size, size - frozen, frozen, flops, int(unknown))))
    sums = tuple(sum(numbers[index] for _, numbers in entries) for index in range(5))
    is_shown = {
        "Layer": True,
        "Type": True,
        "Output shape": bool(set(labeller.details) - {"params", "flops", "plumbing"}),
        "Parameters": "params" not in view.hide,
        "Trainable": "params" not in view.hide and sums[2] > 0,
        "Frozen": "params" not in view.hide and sums[2] > 0,
        "FLOPs": "flops" not in view.hide,
    }

    def row(layer: _Layer, numbers: tuple[int, ...]) -> Row:
        *counts, flops, unknown = numbers
        texts = [*layer[:3], *(f"{count:,}" for count in counts), _flops_cell(flops, unknown > 0)]
        cells = (text for text, shown in zip(texts, is_shown.values(), strict=True) if shown)
        return Row(tuple(printable(str(cell)) for cell in cells), layer.symbol)

    notes = ["Shared weights count once, in the first row that uses them."] * shares
    if is_shown["Parameters"] and sums[0] and not sums[2]:
        notes.append("All parameters are trainable.")
    if is_shown["FLOPs"]:
        notes += _flops_notes([flow.graph])
    rows = tuple(row(*entry) for entry in entries)
    return Table(
        tuple(Column(title, index > 2) for index, title in enumerate(is_shown) if is_shown[title]),
        rows,
        row(_Layer("Total", ""), sums),
        tuple(notes),
        _symbols(flow.graph, rows),
        tuple(warnings),
    )


def _fx_table(flow: Flow, scope: Scope, view: ViewOptions, warnings: list[str]) -> Table:
    details = {"shapes", "dtype", *view.show} - set(view.hide)

    def row(node: Node) -> Row:
        results = ", ".join(result_text(result, details) for result in node.outputs)
        opcode = node.opcode or _FX_OPCODES.get(node.kind, "get_attr")
        cells = (opcode, node.name or node.id, node.target or node.name, node.arguments, results)
        return Row(tuple(printable(shortened(cell, 200)) for cell in cells))

    nodes = [flow.nodes[op] for op in scope.ops] if view.focus else flow.nodes
    titles = ("Opcode", "Name", "Target", "Arguments", "Result")
    return Table(tuple(map(Column, titles)), tuple(map(row, nodes)), warnings=tuple(warnings))


def variants_table(models: Sequence[tuple[str, Graph]]) -> Table:
    """One row for each named model."""
    rows = []
    symbols: dict[str, Symbol] = {}
    for name, graph in models:
        costs = [node.flops for node in graph.nodes]
        outputs = [shape_text(r) for n in graph.nodes if n.kind == "output" for r in n.outputs]
        cells = (
            name,
            f"{graph.parameters:,}",
            _flops_cell(sum(filter(None, costs)), None in costs),
            format_bytes(graph.size),
            ", ".join(outputs[:3]) + (f" and {len(outputs) - 3} more" if outputs[3:] else ""),
        )
        symbol = next((module.symbol for module in graph.modules if not module.path), "")
        rows.append(Row(tuple(map(printable, cells)), symbol))
        symbols |= _symbols(graph, rows[-1:])
    numeric = (Column(title, numeric=True) for title in ("Parameters", "FLOPs", "Size"))
    notes = ["Size is that of the parameters and buffers.", *_flops_notes([g for _, g in models])]
    columns = (Column("Model"), *numeric, Column("Output shape"))
    return Table(columns, tuple(rows), None, tuple(notes), symbols)


def _flops_cell(flops: int, unknown: bool) -> str:
    return (f"{flops:,} + ?" if flops else "?") if unknown else f"{flops:,}"


def _flops_notes(graphs: Sequence[Graph]) -> list[str]:
    dims = [f"{name}={size}" for graph in graphs for name, size in graph.dims.items()]
    at = f", at {listed(dims, 8)}" if dims else ""
    notes = [f"FLOPs are for one pass{at}; a multiply-add counts as two."]
    if unknown := [node.op for graph in graphs for node in graph.nodes if node.flops is None]:
        notes.append(printable(f"? marks a cost that is unknown: {listed(unknown)}."))
    return notes


def _symbols(graph: Graph, rows: Sequence[Row]) -> dict[str, Symbol]:
    return {row.symbol: graph.symbols.get(row.symbol, Symbol()) for row in rows if row.symbol}
