"""The arrows of a panel: tensors, numbers, loops, and those that dense fan-in leaves implied."""

from collections import defaultdict
from itertools import pairwise

from sphinx_modelgraph.analysis.plumbing import Plumbing, reads_data
from sphinx_modelgraph.view.figure import Arrow
from sphinx_modelgraph.view.simplify.wiring import Level

# Fan-in is dense when this many boxes each take this many results that reach them anyway.
_DENSE_BOXES, _DENSE_ARROWS = 3, 3


def arrows_of(level: Level, plumbing: Plumbing) -> list[Arrow]:
    """The arrows between the items of `level`, by their position in it."""
    items, flow = list(level.sources), plumbing.flow
    index = {item: number for number, item in enumerate(items)}
    arrows = {}
    for item, sources in level.sources.items():
        for source in sources:
            ends = index[source], index[item]
            arrows[ends] = Arrow(*ends, "tensor" if ends[0] < ends[1] else "loop")
    owner = {op: index[item] for item in items for op in item.ops}
    for op, target in owner.items():
        for node, _ in flow.values[op]:
            # Sizes are plumbing, but a number read out of a tensor is data.
            is_data = reads_data(flow.nodes[op]) or reads_data(flow.nodes[node])
            is_shown = not plumbing.hides or (
                is_data and plumbing.reasons.keys().isdisjoint((node, op))
            )
            if is_shown and owner.get(node, target) != target:
                arrows.setdefault((owner[node], target), Arrow(owner[node], target, "value"))
    return _thinned(list(arrows.values()))


def _thinned(arrows: list[Arrow]) -> list[Arrow]:
    """Where many boxes each take many earlier results, mark the arrows that a path implies."""
    sources: dict[int, list[int]] = defaultdict(list)
    for arrow in arrows:
        if arrow.kind == "tensor":
            sources[arrow.target].append(arrow.source)
    ancestors: dict[int, int] = defaultdict(int)
    implied: dict[int, set[int]] = {}
    for target in sorted(sources):
        for source in sources[target]:
            ancestors[target] |= ancestors[source]
        implied[target] = {source for source in sources[target] if ancestors[target] >> source & 1}
        ancestors[target] |= sum(1 << source for source in sources[target])
    # In a dense block each box repeats all of the previous one's extra inputs, and adds one.
    crowded = [extra for extra in implied.values() if len(extra) >= _DENSE_ARROWS]
    if sum(a < b for a, b in pairwise(crowded)) < _DENSE_BOXES - 1:
        return arrows
    return [
        arrow._replace(kind="implied")
        if arrow.kind == "tensor" and arrow.source in implied[arrow.target]
        else arrow
        for arrow in arrows
    ]
