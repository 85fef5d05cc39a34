"""What the numbers of a figure or table rest on: the input that they are for, and who chose it."""

from collections.abc import Collection, Iterable, Sequence

from sphinx_modelgraph.analysis.costs import Costs, batch_axis
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.view.wording.text import flops_text, listed, shape_text

_CONVENTION = "a multiply-add counts as two"
UNKNOWN_SIZE_NOTE = (
    "A size of ? changes with the input, by no formula that tracing could establish."
)
#: What a column of a table holds, beyond its title.
_MEANINGS = {
    "macs": "A MAC is one multiply-add.",
    "backward-flops": "Backward FLOPs take gradients from all outputs to the trainable weights.",
    "activations": "Activations are the tensors kept for the backward pass, each counted in the "
    "first row that keeps it. As on a CPU, scaled_dot_product_attention uses a flash kernel, which "
    "keeps no scores, unless it has dropout or a trained mask.",
    "receptive-field": "The receptive field is in positions of the input, ignoring its borders and "
    "any mask; ? marks one that cannot be followed.",
}
_WHOLE_INPUT = {
    "flops": "FLOPs",
    "macs": "MACs",
    "backward-flops": "backward FLOPs",
    "activations": "activations",
}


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


def cost_notes(graphs: Sequence[Graph], columns: Collection[str]) -> list[str]:
    """The notes under a table for those of its `columns` that hold costs."""
    dims = [(name, size, batch_axis(g)) for g in graphs for name, size in g.dims.items()]
    convention = f"; {_CONVENTION}" if any("flops" in name for name in columns) else ""
    notes = []
    if whole := listed(words for name, words in _WHOLE_INPUT.items() if name in columns):
        sizes = _at(f"{name}={size}" for name, size, _ in dims)
        subject = whole[0].upper() + whole[1:]
        notes.append(f"{subject} are for one pass over the whole input{sizes}{convention}.")
    elif "flops-per-sample" in columns:
        sizes = _at(f"{name}={size}" for name, size, batch in dims if name != batch)
        notes.append(f"FLOPs are for one sample{sizes}{convention}.")
    if "flops-per-sample" in columns and not all(map(batch_axis, graphs)):
        notes.append("FLOPs per sample need an input with a batch axis, named B.")
    notes += (meaning for name, meaning in _MEANINGS.items() if name in columns)
    return notes + _caveats(graphs, columns)


def _caveats(graphs: Sequence[Graph], columns: Collection[str]) -> list[str]:
    """What makes the costs in `columns` incomplete, or other than a reader would take them for."""
    nodes, notes = [node for graph in graphs for node in graph.nodes], []
    counts_arithmetic = any("flops" in name or name == "macs" for name in columns)
    unknown = [node.op for node in nodes if node.flops is None and counts_arithmetic]
    if "backward-flops" in columns:
        unknown += (node.op for node in nodes if node.backward_flops is None)
    if "activations" in columns:
        unknown += (node.op for node in nodes if node.kept_bytes is None)
    if unknown:
        notes.append(f"? marks a cost that is unknown: {listed(unknown)}.")
    results = (result for node in nodes if node.flops for result in node.outputs)
    if counts_arithmetic and any("complex" in (result.dtype or "") for result in results):
        notes.append("A complex multiply-add counts as four real ones.")
    if "backward-flops" in columns or "activations" in columns:
        if not all(graph.has_backward_costs for graph in graphs):
            notes.append("The backward pass needs a new trace by the eager tracer, with gradients.")
        elif "activations" in columns and any(graph.mode != "train" for graph in graphs):
            notes.append("The model ran in eval mode, in which dropout keeps nothing.")
    return notes


def value_notes(graph: Graph) -> list[str]:
    """The notes of a run whose sizes or path, and so its costs, depend on the dummy values."""
    return [note.message for note in graph.notes if note.kind in ("shape", "branch")]


def sizes_text(graph: Graph) -> str:
    """The sizes at which a run's numbers hold: "B=2, T=16", or else the shapes of its inputs."""
    if graph.dims:
        return ", ".join(f"{name}={size}" for name, size in graph.dims.items())
    results = (node.outputs[0] for node in graph.nodes if node.kind == "input" and node.outputs)
    shapes = listed(shape_text(result) for result in results if result.shape)
    return shapes and f"an input of {shapes}"


def worked_out_notes(graph: Graph) -> list[str]:
    """The options that nobody gave and tracing chose, as they would be typed in a directive."""
    options = " ".join(f":{option}: {value}" for option, value in graph.worked_out.items())
    return [f"Worked out {options}"] if options else []


def _at(sizes: Iterable[str]) -> str:
    text = listed(sizes, 8)
    return text and f", at {text}"
