"""What the numbers of a figure or table rest on: the input that they are for, and who chose it."""

from collections.abc import Collection, Iterable, Sequence

from sphinx_modelgraph.analysis.costs import Costs, batch_axis
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.view.wording.text import flops_text, listed

_CONVENTION = "a multiply-add counts as two"


def flops_line(costs: Costs, ops: Iterable[int]) -> str:
    """The cost of `ops` for a box or a tooltip: "FLOPs: 8.18 G per sample"; "" if it is none."""
    flops = costs.sample_flops(ops)
    basis = "per sample" if costs.has_batch else "for this input"
    return f"FLOPs: {flops_text(*flops)} {basis}" if any(flops) else ""


def figure_flops_note(graph: Graph) -> str:
    """The footnote of a figure that shows FLOPs."""
    batch = batch_axis(graph)
    sizes = _at(f"{name}={size}" for name, size in graph.dims.items() if name != batch)
    return f"FLOPs are for {'one sample' if batch else 'the whole input'}{sizes}; {_CONVENTION}."


def table_flops_notes(graphs: Sequence[Graph], columns: Collection[str]) -> list[str]:
    """The notes under a table for those of its `columns` that hold FLOPs."""
    dims = [(name, size, batch_axis(g)) for g in graphs for name, size in g.dims.items()]
    if "flops" in columns:
        sizes = _at(f"{name}={size}" for name, size, _ in dims)
        notes = [f"FLOPs are for one pass over the whole input{sizes}; {_CONVENTION}."]
    elif "flops-per-sample" in columns:
        sizes = _at(f"{name}={size}" for name, size, batch in dims if name != batch)
        notes = [f"FLOPs are for one sample{sizes}; {_CONVENTION}."]
    else:
        return []
    if "flops-per-sample" in columns and not all(map(batch_axis, graphs)):
        notes.append("FLOPs per sample need an input with a batch axis, named B.")
    if unknown := [node.op for graph in graphs for node in graph.nodes if node.flops is None]:
        notes.append(f"? marks a cost that is unknown: {listed(unknown)}.")
    return notes


def worked_out_notes(graph: Graph) -> list[str]:
    """The options that nobody gave and tracing chose, as they would be typed in a directive."""
    options = " ".join(f":{option}: {value}" for option, value in graph.worked_out.items())
    return [f"Worked out {options}"] if options else []


def _at(sizes: Iterable[str]) -> str:
    text = listed(sizes, 8)
    return text and f", at {text}"
