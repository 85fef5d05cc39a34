"""What a model really returns, from a plain run that shares no code with the tracers."""

import pkgutil
from typing import Any, NamedTuple

import torch
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_leaves, tree_map

from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.request import (
    CallOf,
    DottedName,
    TensorSpec,
    TraceRequest,
    parse_inputs,
    parse_target,
)

#: A model with more parameters is run on torch's own meta device.
_MAX_REAL = 700_000_000


class Reference(NamedTuple):
    parameters: int
    shapes: list[tuple[int, ...]]


def _evaluate(part: Any) -> Any:
    if isinstance(part, DottedName):
        owner, _, name = part.dotted.rpartition(".")
        return getattr(pkgutil.resolve_name(owner), name)
    if isinstance(part, CallOf):
        args, kwargs = tree_map(_evaluate, (part.args, part.kwargs))
        return _evaluate(part.function)(*args, **kwargs)
    return part


def reference(request: TraceRequest, graph: Graph | None) -> Reference:
    """Build and run the model of `request`. `graph` only says whether it is small enough to run
    with real weights."""
    inputs = parse_inputs(request.input)
    sizes = inputs.axis_sizes(dict(request.dims))
    large = graph is None or graph.parameters > _MAX_REAL

    def make(spec: Any) -> Any:
        if not isinstance(spec, TensorSpec):
            return spec
        shape = [sizes.get(size, size) for size in spec.shape]
        if spec.dtype == "float":
            return torch.rand(shape, dtype=dtype)
        return torch.ones(shape, dtype=getattr(torch, spec.dtype))

    torch.manual_seed(0)
    with torch.device("meta" if large else "cpu"), torch.no_grad():
        model = _evaluate(parse_target(request.target))
        model = model if isinstance(model, torch.nn.Module) else model()
        # Grouped matrix products have a meta kernel for this dtype only.
        dtype = torch.bfloat16 if large else torch.float32
        args, kwargs = tree_map(make, (inputs.args, inputs.kwargs))
        model.to(dtype).eval()
        try:
            result = model(*args, **kwargs)
        except RuntimeError:
            if not large:
                raise
            # transformers leaves out its checks of values when it is given fake tensors.
            with FakeTensorMode(allow_non_fake_inputs=True):
                args, kwargs = tree_map(make, (inputs.args, inputs.kwargs))
                result = model(*args, **kwargs)
    count = sum(parameter.numel() for parameter in model.parameters())
    return Reference(count, _shapes(result))


def _shapes(result: Any) -> list[tuple[int, ...]]:
    shapes = []
    for leaf in tree_leaves(result):
        if isinstance(leaf, torch.Tensor):
            shapes.append(tuple(leaf.shape))
        elif "Cache" in "".join(kind.__name__ for kind in type(leaf).__mro__):
            shapes += _shapes(list(vars(leaf).values()))
    return shapes


def differences(graph: Graph, expected: Reference) -> list[str]:
    """Where a trace disagrees with the plain run."""
    found = []
    if graph.parameters != expected.parameters:
        found.append(f"{graph.parameters:,} parameters, not {expected.parameters:,}")
    shapes = [node.outputs[0].shape for node in graph.nodes if node.kind == "output"]
    wanted = expected.shapes
    if any(note.kind == "shape" for note in graph.notes) and graph.device == "cpu":
        # How many objects a detector finds depends on the values.
        shapes, wanted = ([shape[1:] for shape in each] for each in (shapes, wanted))
    if shapes != wanted:
        found.append(f"returns {shapes[:6]} ({len(shapes)}), not {wanted[:6]} ({len(wanted)})")
    return found
