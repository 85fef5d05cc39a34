"""Details for boxes that are known only by their nodes: in a complete graph, maps or a diff."""

from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.analysis.scopes import CallTree, Scope
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.view.explore.collector import PartCollector
from sphinx_modelgraph.view.explore.details import (
    FigureDetails,
    PanelDetails,
    PartDetails,
    PartRef,
    common_path,
)
from sphinx_modelgraph.view.explore.numbers import (
    call_details,
    hidden_lines,
    item_details,
)
from sphinx_modelgraph.view.figure import Box, Figure, Name, Panel, frames_around
from sphinx_modelgraph.view.simplify.borders import entering, leaving
from sphinx_modelgraph.view.simplify.items import Item

#: Gives the part for a block that opens, as seen from a path, and takes its calls from the rest.
Opener = Callable[[Scope, str, dict[Scope, None]], PartRef | None]


def flat_details(figure: Figure, graph: Graph) -> FigureDetails:
    """The details of the panels that are shown at first, from the nodes behind their boxes."""
    flow = Flow(graph)
    collector = PartCollector(Costs(Plumbing(flow, hide=False)), CallTree(flow))
    return collector.finish([flat_panel(p, collector) for p in figure.panels[: figure.shown]])


def flat_panel(
    panel: Panel, collector: PartCollector, opener: Opener | None = None
) -> PanelDetails:
    """The details of one panel. Without `opener`, nothing in it opens."""
    flow = collector.costs.flow
    steps = set(flow.steps)

    def positions(ids: tuple[str, ...]) -> list[int]:
        return sorted(flow.position[node] for node in ids if node in flow.position)

    ops = [[node for node in positions(box.nodes) if node in steps] for box in panel.boxes]
    undrawn = steps.difference(*ops)
    ops = [sorted(flow.between(own, undrawn.__contains__)) for own in ops]
    framed: dict[int, list[int]] = defaultdict(list)
    for box, own in zip(panel.boxes, ops, strict=True):
        for around in frames_around(panel.frames, box.frame):
            framed[around] += own
    drawn = [op for own in ops for op in own] + positions(panel.hidden)
    left = dict.fromkeys(collector.calls.within(drawn))
    boxes = []
    for box, own in zip(panel.boxes, ops, strict=True):
        calls = collector.calls.within(own)
        boxes.append(_part(box, own, calls, collector, opener))
        for call in calls:
            left.pop(call, None)
    frames = []
    for index, frame in enumerate(panel.frames):
        own = sorted(flow.between(framed[index], undrawn.__contains__))
        box = Box("card", "block", (Name(frame.title, frame.symbol),), lines=frame.lines)
        same = [c for c in collector.calls.within(own) if len(c.ops) == len(own)]
        same = [call for call in same if call.module.type == frame.title and call in left][:1]
        frames.append(_part(box, own, same, collector))
        for call in same:
            del left[call]
    title = Box("card", "block", (panel.title,), lines=hidden_lines(panel))
    heading = _part(title, sorted(set(drawn)), [], collector)
    whole = replace(collector.parts[heading.part], symbol=panel.title.symbol)
    heading = heading._replace(part=collector.add(whole))
    unboxed = collector.unboxed(list(left), ops, "")
    return PanelDetails(heading, tuple(boxes), tuple(frames), unboxed)


def _part(
    box: Box,
    ops: list[int],
    calls: list[Scope],
    collector: PartCollector,
    opener: Opener | None = None,
) -> PartRef:
    costs = collector.costs
    if not ops:
        lines = tuple(line for line in box.tooltip or box.results if line != box.heading)
        return PartRef("", collector.add(PartDetails("other", box.heading, lines=lines)))
    symbols = [name.symbol for name in box.title]
    whole = (c for c in calls if len(c.ops) == len(ops))
    own = next((call for call in whole if symbols == [call.module.symbol]), None)
    # An entry's settings are the whole call, which the details give anyway.
    box = replace(box, settings="") if box.form == "entry" else box
    if own:
        path, part = own.module.path, call_details(own, costs, box)
    else:
        path = common_path(costs.flow.nodes[op].module for op in ops)
        results = leaving(costs.plumbing, ops, None) or [(ops[-1], 0)]
        part = item_details(Item("group", ops, entering(costs.flow, ops), results), costs, box)
    part = replace(part, lines=box.changes or part.lines)
    layers: list[PartRef] = []
    left, blocks = dict.fromkeys(calls), {}
    for call in (call for call in calls if call in left):
        if ref := opener and opener(call, path, left):
            blocks[call] = ref
        if call is not own:
            layers += [ref] if ref else collector.call_refs([call], path)
    members = [collector.parts[ref.part] for ref in blocks.values()]
    is_stack = len({m.symbol for m in members}) == 1 and sum(len(c.ops) for c in blocks) == len(ops)
    if is_stack:
        layers = [ref for ref in layers if ref not in blocks.values()]
    if is_stack and [ref.path for ref in blocks.values()] == [""]:
        layers += members[0].layers
        part = replace(members[0], title=part.title, settings=part.settings, lines=part.lines)
    elif is_stack:
        part = replace(part, kind="repeat", members=tuple(blocks.values()))
        if len({(m.inputs, m.outputs) for m in members}) == 1:
            part = replace(part, inputs=members[0].inputs, outputs=members[0].outputs)
    return PartRef(path, collector.add(replace(part, layers=tuple(layers))))
