"""What every figure must hold to, checked against the graph's own edges."""

from collections import Counter, defaultdict


def check_figure(graph, figure, focus=""):
    ops = {node.id for node in graph.nodes if node.kind == "op"}
    placed = [ops & _placed_once(panel) for panel in figure.panels]
    if focus:
        # A list that is never called itself takes in its owner's operations between its entries.
        owner = focus.rpartition(".")[0]
        inside = {n.id for n in graph.nodes if f"{n.module}.".startswith(f"{focus}.")}
        assert placed[0] & inside
        inside |= {n.id for n in graph.nodes if n.module == owner}
        inside.update(*(box.nodes for box in figure.panels[0].boxes if box.family == "input"))
        assert placed[0] <= inside
    else:
        assert placed[0] == ops
    targets = defaultdict(list)
    for edge in graph.edges:
        targets[edge.source, edge.kind].append(edge.target)
    for panel in figure.panels:
        _check_arrows(panel, targets)
        for box in panel.boxes:
            assert box.opens is None or 0 < box.opens < len(figure.panels)


def _placed_once(panel):
    counts = Counter([*panel.hidden, *(node for box in panel.boxes for node in box.nodes)])
    assert max(counts.values(), default=1) == 1
    assert bool(panel.hidden) == any(note.startswith("Hidden:") for note in panel.notes)
    return set(counts)


def _check_arrows(panel, targets):
    """Between boxes that hold nodes, the arrows are exactly the flows through hidden nodes."""
    owner = {node: number for number, box in enumerate(panel.boxes) for node in box.nodes}
    hidden = set(panel.hidden)
    flows, values = set(), set()
    for number, box in enumerate(panel.boxes):
        todo, seen = list(box.nodes), set()
        for node in todo:
            values.update((number, owner.get(target)) for target in targets[node, "value"])
            for target in targets[node, "tensor"]:
                if target in hidden and target not in seen:
                    seen.add(target)
                    todo.append(target)
                elif owner.get(target, number) != number:
                    flows.add((number, owner[target]))
    arrows = [
        a for a in panel.arrows if panel.boxes[a.source].nodes and panel.boxes[a.target].nodes
    ]
    assert {arrow[:2] for arrow in arrows if arrow.kind != "value"} == flows
    assert {arrow[:2] for arrow in arrows if arrow.kind == "value"} <= values
