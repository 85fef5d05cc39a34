"""The shape that a panel will take: its rows, its straight columns, and its long edges."""

from collections import Counter, defaultdict

from sphinx_modelgraph.view.figure import Arrow, Panel

_LEAST_TAPS = 3


def main_path(panel: Panel) -> list[int]:
    """The longest chain of boxes, which is drawn straight."""
    length = [0.0] * len(panel.boxes)
    before: dict[int, int] = {}
    for arrow in sorted(panel.arrows, key=lambda arrow: arrow.target):
        if arrow.kind == "tensor" and arrow.source < arrow.target:
            source = panel.boxes[arrow.source]
            # The model's data comes before its weights, and the first input before others.
            weight = {"input": 1.5, "parameter": 0.1, "buffer": 0.1}.get(source.family, 1)
            weight += 2 * (arrow.source == 0 and source.family == "input")
            weight *= source.repeat if source.family == "block" else 1
            if length[arrow.source] + weight > length[arrow.target]:
                length[arrow.target] = length[arrow.source] + weight
                before[arrow.target] = arrow.source
    if not before:
        return []
    path = [max(before, key=lambda i: (length[i], panel.boxes[i].family == "output", -i))]
    while path[-1] in before:
        path.append(before[path[-1]])
    return path[::-1]


def buses(panel: Panel) -> dict[int, list[int]]:
    """Boxes that feed many far-apart boxes of the main path, and so do it through one trunk."""
    fans = Counter(arrow.source for arrow in panel.arrows if arrow.kind == "tensor")
    if max(fans.values(), default=0) < _LEAST_TAPS:
        return {}
    ranks, main = ranks_of(panel), set(main_path(panel))
    taps = defaultdict(list)
    for source, target, kind, *_ in sorted(panel.arrows):
        if kind == "tensor" and target in main and ranks[target] > ranks[source] + 1:
            taps[source].append(target)
    return {source: targets for source, targets in taps.items() if len(targets) >= _LEAST_TAPS}


def passes(panel: Panel) -> int:
    """How often an edge passes a row of boxes, which is what makes a layout slow."""
    ranks = ranks_of(panel)
    return sum(max(0, abs(ranks[a.target] - ranks[a.source]) - 1) for a in lanes(panel))


def lanes(panel: Panel) -> list[Arrow]:
    """The arrows that take room of their own. A trunk takes that of its longest."""
    tapped = {(source, tap) for source, taps in buses(panel).items() for tap in taps[:-1]}
    return [a for a in panel.arrows if a.kind != "implied" and a[:2] not in tapped]


def columns(panel: Panel) -> list[list[int]]:
    """The main path, then the chains of boxes beside it. Each is drawn straight."""
    path = main_path(panel)
    main = set(path)
    chain_of: dict[int, list[int]] = {}
    for source, target, kind, *_ in sorted(panel.arrows, key=lambda arrow: arrow.target):
        is_beside = source not in main and target not in main and target not in chain_of
        chain = chain_of.get(source, [source])
        is_end = chain[-1] == source and panel.boxes[source].form != "entry"
        if kind == "tensor" and is_beside and is_end:
            chain.append(target)
            chain_of[source] = chain_of[target] = chain
    return [path, *{chain[0]: chain for chain in chain_of.values()}.values()]


def ranks_of(panel: Panel) -> list[int]:
    """The row of each box: as high as it can be, but a side input sinks to where it is used."""
    count = len(panel.boxes)
    edges = [a[:2] for a in panel.arrows if a.kind != "implied" and a.source < a.target]
    ranks = [0] * count
    targets: list[list[int]] = [[] for _ in range(count)]
    for source, target in sorted(edges, key=lambda edge: edge[1]):
        ranks[target] = max(ranks[target], ranks[source] + 1)
        targets[source].append(target)
    fed_from_main = [False] * count
    for index in range(count):
        for target in targets[index]:
            fed_from_main[target] |= fed_from_main[index] or len(targets[index]) > 1
    for index in reversed(range(count)):
        if targets[index] and not fed_from_main[index]:
            ranks[index] = min(ranks[target] for target in targets[index]) - 1
    return ranks
