"""Matrix products that are written as a multiplication and a sum, and so run no kernel that counts.

`(x[:, :, None] * w).sum(1)` computes `x @ w`, and must cost the same.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import prod

from msgspec.structs import replace

from sphinx_modelgraph.graph import Edge, Node, Result
from sphinx_modelgraph.tracing.running.flops import COMPLEX_FACTOR


def with_summed_products(nodes: Sequence[Node], edges: Sequence[Edge]) -> list[Node]:
    """`nodes` with the cost of each such product at its sum.

    The multiplication must be larger than both of its factors. Any other is a gate or a weighting,
    which is work on single elements.
    """
    sums = {node.id for node in nodes if node.op == "sum"}
    if not sums:
        return list(nodes)
    by_id = {node.id: node for node in nodes}
    sources: dict[str, list[Edge]] = defaultdict(list)
    for edge in edges:
        if edge.kind == "tensor":
            sources[edge.target].append(edge)
    readers = Counter(edge.source for found in sources.values() for edge in found)
    for name in sums:
        if len(sources[name]) != 1 or readers[maker := sources[name][0].source] != 1:
            continue
        factors = [by_id[edge.source].outputs[edge.output] for edge in sources[maker]]
        product = by_id[maker].outputs[0]
        is_product = by_id[maker].op == "mul" and len(factors) == 2
        if is_product and all(_size(factor) < _size(product) for factor in factors):
            flops = 2 * _size(product) * (COMPLEX_FACTOR if "complex" in str(product.dtype) else 1)
            gradients = sum(factor.requires_grad and product.requires_grad for factor in factors)
            by_id[name] = replace(by_id[name], flops=flops, backward_flops=flops * gradients)
    return list(by_id.values())


def _size(result: Result) -> int:
    return prod(result.shape or ())
