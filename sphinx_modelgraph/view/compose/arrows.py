"""The arrows of a panel: tensors, numbers, loops, and those that dense fan-in leaves implied."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise

from sphinx_modelgraph.analysis.plumbing import KINDS, reads_data
from sphinx_modelgraph.view.compose.arrow_labels import arrow_labels
from sphinx_modelgraph.view.compose.contents import Contents, OpenedBlock, chain
from sphinx_modelgraph.view.figure import Arrow, Box, Frame, frames_around
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.wiring import Level, readers
from sphinx_modelgraph.view.wording.labels import Labeller

# Fan-in is dense when this many boxes each take this many results that reach them anyway.
_DENSE_BOXES, _DENSE_ARROWS = 3, 3


def arrows_of(level: Level, labeller: Labeller) -> list[Arrow]:
    """The arrows between the items of `level`, by their position in it."""
    items, flow, plumbing = list(level.sources), labeller.flow, labeller.plumbing
    labels = arrow_labels(level, labeller)
    index = {item: number for number, item in enumerate(items)}
    arrows = {}
    routers: set[Item] = set()
    for item, sources in level.sources.items():
        for source in sources:
            ends = index[source], index[item]
            label = labels.get((source, item), "")
            if _only_routes(source, item, labeller):
                # The choice steers every layer of an expert, and one arrow says so.
                if source in routers:
                    continue
                routers.add(source)
                label = "picks experts"
            arrows[ends] = Arrow(*ends, "tensor" if ends[0] < ends[1] else "loop", label)
    owner = {op: index[item] for item in items for op in item.ops}
    for op, target in owner.items():
        for node, _ in flow.values[op]:
            # Sizes are plumbing, but a number read out of a tensor is data.
            is_data = reads_data(flow.nodes[op]) or reads_data(flow.nodes[node])
            is_shown = KINDS["sizes"] not in plumbing.kinds or (
                is_data and plumbing.reasons.keys().isdisjoint((node, op))
            )
            if is_shown and owner.get(node, target) != target:
                arrows.setdefault((owner[node], target), Arrow(owner[node], target, "value"))
    found = _without_second_skips(list(arrows.values()))
    if any(item.is_joined for item in items):
        return _implied(found, [labeller.box(item).resolution for item in items])
    thinned = _implied(found, [()] * len(items))
    return thinned if _is_dense(thinned) else found


def _without_second_skips(arrows: list[Arrow]) -> list[Arrow]:
    """Where each block of a U also takes the result before its own skip's, that one is implied."""
    skips = {arrow[:2] for arrow in arrows if arrow.label == "concat"}
    following = {arrow[:2] for arrow in arrows} - skips
    second = {
        (source, target)
        for source, target in skips
        for later, other in skips
        if other == target and (source, later) in following
    }
    if len(second) < _DENSE_BOXES:
        return arrows
    return [a._replace(kind="implied", label="") if a[:2] in second else a for a in arrows]


def _only_routes(source: Item, target: Item, labeller: Labeller) -> bool:
    """Whether a router sends `target` only its choice of experts."""
    router = source.first or source
    if not (router.mechanism and router.mechanism.kind == "router"):
        return False
    weights = [outlet for outlet in router.results if labeller.flow.result(outlet).is_real]
    return not target.is_pill and readers(labeller.plumbing, weights).isdisjoint(target.ops)


def own_state_arrows(
    items: Sequence[Item], contents: Contents, arrows: Sequence[Arrow], labeller: Labeller
) -> list[Arrow]:
    """An arrow back to itself for each cell of a loop that hands a state to its own next step."""
    looping = {arrow.source for arrow in arrows if arrow.kind == "loop"}
    found = []
    for index, item in enumerate(items):
        folds = (region.fold for region in chain(contents.regions.get(item)))
        is_in_loop = any(fold and fold.mechanism and fold.order == "series" for fold in folds)
        if not is_in_loop or len(item.twins) < 2 or index in looping:
            continue
        before, after = item.twins[-2:]
        made = [(op, 0) for op in before.ops]
        if not readers(labeller.plumbing, made).isdisjoint(after.ops):
            found.append(Arrow(index, index, "loop", "state"))
    return found


def without_mirrored_loops(
    arrows: list[Arrow],
    boxes: Sequence[Box],
    frames: Sequence[Frame],
    regions: Sequence[OpenedBlock],
) -> list[Arrow]:
    """Leave out the arrows that a frame's count implies: from its exit back to its entries.

    A loop over time keeps them, since its carried state is what the figure is about.
    """
    for number, region in enumerate(regions):
        if not region.fold or region.fold.mechanism or region.fold.order != "series":
            continue
        inside = {n for n, box in enumerate(boxes) if number in frames_around(frames, box.frame)}
        entries = {a.target for a in arrows if a.target in inside and a.source not in inside}
        exits = {a.source for a in arrows if a.source in inside and a.target not in inside}
        arrows = [
            arrow
            for arrow in arrows
            if not (arrow.kind == "loop" and arrow.source in exits and arrow.target in entries)
        ]
    return arrows


def _implied(arrows: list[Arrow], lanes: Sequence[Hashable]) -> list[Arrow]:
    """Mark each arrow whose source also feeds another source of its target, in the same lane."""
    sources: dict[int, list[int]] = defaultdict(list)
    for arrow in arrows:
        if arrow.kind == "tensor":
            sources[arrow.target].append(arrow.source)
    # For each box, a bit for each box from which data reaches it.
    ancestors: dict[int, int] = defaultdict(int)
    implied: set[tuple[int, int]] = set()
    for target in sorted(sources):
        before: dict[Hashable, int] = defaultdict(int)
        for source in sources[target]:
            before[lanes[source]] |= ancestors[source]
            ancestors[target] |= ancestors[source] | 1 << source
        implied.update((s, target) for s in sources[target] if before[lanes[s]] >> s & 1)
    return [
        arrow._replace(kind="implied", label="") if arrow[:2] in implied else arrow
        for arrow in arrows
    ]


def _is_dense(arrows: list[Arrow]) -> bool:
    """Whether box after box takes all the implied inputs of the one before, and one more."""
    implied: dict[int, set[int]] = defaultdict(set)
    for arrow in arrows:
        if arrow.kind == "implied":
            implied[arrow.target].add(arrow.source)
    crowded = [implied[box] for box in sorted(implied) if len(implied[box]) >= _DENSE_ARROWS]
    return sum(a < b for a, b in pairwise(crowded)) >= _DENSE_BOXES - 1
