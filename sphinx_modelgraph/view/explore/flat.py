"""Details for a figure in which nothing opens: a complete graph, feature maps or a diff."""

from collections import defaultdict

from msgspec.structs import replace

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.view.explore.calls import CallOps
from sphinx_modelgraph.view.explore.collector import PartCollector
from sphinx_modelgraph.view.explore.details import (
    FigureDetails,
    PanelDetails,
    PartDetails,
    PartRef,
    common_path,
)
from sphinx_modelgraph.view.explore.numbers import call_details, hidden_lines, item_details
from sphinx_modelgraph.view.figure import Box, Figure, Name, Panel
from sphinx_modelgraph.view.simplify.borders import entering, leaving
from sphinx_modelgraph.view.simplify.items import Item


def flat_details(figure: Figure, graph: Graph) -> FigureDetails:
    """The details of the panels that are shown at first, from the nodes behind their boxes."""
    collector = PartCollector(Costs(Plumbing(Flow(graph), hide=False)))
    return collector.finish([_panel(p, collector) for p in figure.panels[: figure.shown]])


def _panel(panel: Panel, collector: PartCollector) -> PanelDetails:
    flow = collector.costs.flow
    steps = set(flow.steps)

    def positions(ids: tuple[str, ...]) -> list[int]:
        return sorted(flow.position[node] for node in ids if node in flow.position)

    ops = [[node for node in positions(box.nodes) if node in steps] for box in panel.boxes]
    framed: dict[int, list[int]] = defaultdict(list)
    for box, own in zip(panel.boxes, ops, strict=True):
        around = box.frame
        while around is not None:
            framed[around] += own
            around = panel.frames[around].parent
    drawn = [op for own in ops for op in own] + positions(panel.hidden)
    left = dict.fromkeys(collector.calls.within(drawn))
    boxes = []
    for box, own in zip(panel.boxes, ops, strict=True):
        calls = collector.calls.within(own)
        boxes.append(_part(box, own, calls, collector))
        for call in calls:
            left.pop(call, None)
    frames = []
    for index, frame in enumerate(panel.frames):
        own = sorted(framed[index])
        box = Box("card", "block", (Name(frame.title, frame.symbol),), lines=frame.lines)
        same = [c for c in collector.calls.within(own) if len(c.ops) == len(own)]
        same = [call for call in same if call.module.type == frame.title and call in left][:1]
        frames.append(_part(box, own, same, collector))
        for call in same:
            del left[call]
    title = Box("card", "block", (panel.title,), lines=hidden_lines(panel))
    heading = _part(title, sorted(drawn), [], collector)
    unboxed = collector.unboxed(list(left), ops, "")
    return PanelDetails(heading, tuple(boxes), tuple(frames), unboxed)


def _part(box: Box, ops: list[int], calls: list[CallOps], collector: PartCollector) -> PartRef:
    costs = collector.costs
    if not ops:
        part = PartDetails("other", box.heading, lines=box.tooltip or box.results)
        return PartRef("", collector.add(part))
    symbols = [name.symbol for name in box.title]
    whole = (c for c in calls if len(c.ops) == len(ops) and not c.is_idle)
    own = next((call for call in whole if symbols == [call.module.symbol]), None)
    # An entry's settings are the whole call, which the details give anyway.
    box = replace(box, settings="") if box.form == "entry" else box
    if own:
        path, part = own.module.path, call_details(own, costs, box)
    else:
        path = common_path(costs.flow.nodes[op].module for op in ops)
        results = leaving(costs.plumbing, ops, None) or [(ops[-1], 0)]
        part = item_details(Item("group", ops, entering(costs.flow, ops), results), costs, box)
    if box.emphasis in ("added", "changed"):
        part = replace(part, lines=box.tooltip)
    layers = collector.call_refs((call for call in calls if call is not own), path)
    return PartRef(path, collector.add(replace(part, layers=layers)))
