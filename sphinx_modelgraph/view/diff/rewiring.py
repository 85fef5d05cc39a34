"""Finds the operations of two runs that stayed, but take their operands from elsewhere."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.view.diff.pairing import NEW, OLD, Pairing


def rewired_nodes(
    flows: Sequence[Flow], counterparts: Mapping[int, int], leaves: Mapping[int, Pairing]
) -> Iterator[tuple[int, Pairing | None]]:
    """Each old node that has other sources now, with the part to mark; None for an output.

    `leaves` are the pairings of the old operations that stayed. A layer put in between two of
    them, or taken out, rewires neither.
    """
    layers = {node for node in counterparts if node not in leaves or _is_layer(leaves[node])}
    kept, kept_layers = set(counterparts.values()), {counterparts[node] for node in layers}

    def sources(was: Iterable[Outlet], now: Iterable[Outlet], only_layers: bool) -> list[set[int]]:
        """The nearest nodes that stayed, on each side, by their new positions."""
        old = _nearest(flows[OLD], was, layers if only_layers else counterparts)
        new = _nearest(flows[NEW], now, kept_layers if only_layers else kept)
        return [{counterparts[node] for node in old}, new]

    for node, heir in counterparts.items():
        before, after = flows[OLD].operands[node], flows[NEW].operands[heir]
        if [(counterparts.get(source), number) for source, number in before] == after:
            continue
        moved: set[int] = set()
        for was, now in zip_longest(before, after):
            old, new = sources([was] if was else [], [now] if now else [], only_layers=False)
            is_other_result = (
                was and now and counterparts.get(was[0]) == now[0] and was[1] != now[1]
            )
            if is_other_result or (old.isdisjoint(new) and ((old and new) or not (was and now))):
                moved |= old | new
        if moved:
            part = _outermost(leaves[node], moved) if node in leaves else None
            # Beside added or removed operations, two that look alike may have been mixed up.
            siblings = part.parent.children if part and part.parent else ()
            old, new = sources(before, after, only_layers=True)
            if old != new or all(each.old and each.new for each in siblings):
                yield node, part


def _is_layer(operation: Pairing) -> bool:
    return bool(operation.parent and operation.parent.part.is_layer)


def _nearest(flow: Flow, outlets: Iterable[Outlet], stops: Container[int]) -> set[int]:
    """The nearest of `stops` at or before `outlets`."""
    found = flow.before((node for node, _ in outlets), lambda node: node not in stops)
    return {node for node in found if node in stops}


def _outermost(pairing: Pairing, sources: set[int]) -> Pairing:
    """A block that is the same inside and only gets another input is rewired as a whole."""
    while (outer := pairing.parent) and outer.parent and outer.old and outer.new:
        is_same = outer.old.content == outer.new.content or outer.new.is_layer
        if not (is_same and sources.isdisjoint(outer.new.ops)):
            break
        pairing = outer
    return pairing
