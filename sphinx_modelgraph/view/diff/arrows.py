"""The arrows of a merged figure: those of both graphs, marked where only one has them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.view.diff.findings import NEW, OLD
from sphinx_modelgraph.view.diff.plan import DiffPlan, Enclosure
from sphinx_modelgraph.view.figure import Arrow, Emphasis

Link = tuple[int, int]


def merged_arrows(
    plan: DiffPlan, owners: Sequence[Mapping[str, int]], added: Collection[int]
) -> list[Arrow]:
    """`owners` give the box of each graph's nodes, and `added` are the boxes that are new.

    Flow passes straight through a node that has no box.
    """
    before, after = (
        _links(plan.findings.contexts[side].flow, owners[side], plan.repeats[side])
        for side in (OLD, NEW)
    )
    arrows = []
    for source, target in sorted(before | after, key=lambda link: link[::-1]):
        link = source, target
        emphasis: Emphasis = "" if link in before else "added"
        if link not in after:
            emphasis = "removed"
            # Where a layer was put in, the arrow that it replaces says nothing more.
            if _passes_through(link, after, added):
                continue
        if source < target or emphasis:
            arrows.append(Arrow(*link, "tensor" if source < target else "loop", "", emphasis))
    return arrows


def _links(
    flow: Flow, owner: Mapping[str, int], repeats: Mapping[str, Mapping[Enclosure, int]]
) -> set[Link]:
    origins: list[set[str]] = []
    links = set()
    for node, operands in zip(flow.nodes, flow.operands, strict=True):
        sources = set().union(*(origins[source] for source, _ in operands))
        origins.append({node.id} if node.id in owner else sources)
        places = repeats.get(node.id, {})
        for source in sources if node.id in owner else ():
            # From one repeat to the next only mirrors the way into the frame and out of it.
            is_next = any(places.get(f, n) != n for f, n in repeats.get(source, {}).items())
            if owner[source] != owner[node.id] and not is_next:
                links.add((owner[source], owner[node.id]))
    return links


def _passes_through(link: Link, links: Collection[Link], boxes: Collection[int]) -> bool:
    """Whether `links` lead from one end of `link` to the other by way of `boxes` alone."""
    targets = defaultdict(list)
    for source, target in links:
        targets[source].append(target)
    seen, todo = set(), [link[0]]
    while todo:
        for box in targets[todo.pop()]:
            if box in boxes and box not in seen:
                seen.add(box)
                todo.append(box)
    return any(link[1] in targets[box] for box in seen)
