"""From a Graph and view options to a Figure."""

from collections.abc import Callable, Iterator
from string import ascii_uppercase

from msgspec.structs import replace

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.errors import ViewError
from sphinx_modelgraph.graph import Graph, Symbol
from sphinx_modelgraph.layout.extent import Extent, Ruler, notes_height
from sphinx_modelgraph.layout.fitting.depth import Fitter
from sphinx_modelgraph.layout.fitting.page import COLUMN, first_panels, opened_panel
from sphinx_modelgraph.layout.skeleton import passes
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.compose.complete import complete_panel
from sphinx_modelgraph.view.compose.panel import Draft, model_heading
from sphinx_modelgraph.view.context import ViewContext, wants_every_node
from sphinx_modelgraph.view.figure import Figure, Panel
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.differences import typical
from sphinx_modelgraph.view.wording.labels import Labeller
from sphinx_modelgraph.view.wording.text import shortened
from sphinx_modelgraph.view.wording.tooltips import tooltip_of

#: The most boxes in one panel. Graphviz needs seconds for these, and minutes for a few times more.
MAX_BOXES = 2000
#: The most times that edges may pass a row of boxes in one panel, for the same reason.
MAX_PASSES = 6000
_MOST_PANELS = 150
_MOST_NOTES = 3


def build_figure(
    graph: Graph,
    view: ViewOptions,
    *,
    insides: bool = True,
    measure: Callable[[Panel], Extent] | None = None,
) -> Figure:
    """The figure of `graph`. Without `insides` it holds only the panels that are shown at first.

    `measure` gives the size of a panel's picture; without it, sizes are only forecast.
    """
    is_complete = wants_every_node(graph, view)
    context = ViewContext(graph, view, is_complete)
    notes, warnings = _graph_notes(context.flow, context.scope), context.warnings
    if is_complete:
        panel = complete_panel(context.scope, context.labeller, view.direction)
        if not (excess := _excess(panel)):
            return _figure(graph, [panel], 1, notes, warnings)
        if view.depth == "all":
            raise _refusal(excess)
        notes.append(f"The complete graph has {excess}, so this is the overview.")
        context = ViewContext(graph, view)
    labeller = context.labeller
    fitter = Fitter(context, Ruler(measure))
    if isinstance(view.depth, int):
        drafts = [fitter.plain(fitter.outline.root)]
    else:
        drafts = first_panels(fitter, notes_height(tuple(notes), COLUMN))
    if excess := _excess(drafts[0].panel):
        raise _refusal(excess)
    shown = len(drafts)
    if insides and not _add_insides(drafts, fitter):
        notes.append(f"Only the first {_MOST_PANELS} kinds of block have a panel.")
    return _figure(graph, _linked(drafts, shown, labeller), shown, notes, warnings)


def complete_figure(graph: Graph) -> Figure:
    """Every node of `graph`, however many: for callers who lay it out themselves."""
    context = ViewContext(graph, ViewOptions(), is_complete=True)
    panel = complete_panel(context.scope, context.labeller, "TB")
    return Figure((panel,), notes=tuple(_graph_notes(context.flow, context.scope)))


def make_labeller(flow: Flow, view: ViewOptions, complete: bool) -> Labeller:
    """The labeller for a view. Only a `complete` one shows plumbing unless told otherwise."""
    plumbing = Plumbing(flow, "plumbing" in view.hide if complete else "plumbing" not in view.show)
    return Labeller(plumbing, Costs(plumbing), {"shapes", *view.show} - set(view.hide))


def _figure(
    graph: Graph, panels: list[Panel], shown: int, notes: list[str], warnings: list[str]
) -> Figure:
    names = [name for p in panels for name in (p.title, *(n for b in p.boxes for n in b.title))]
    symbols = {n.symbol: graph.symbols.get(n.symbol, Symbol()) for n in names if n.symbol}
    return Figure(tuple(panels), shown, tuple(notes), tuple(warnings), symbols)


def _refusal(excess: str) -> ViewError:
    return ViewError(
        f"This view has {excess}. Draw less: use depth auto or a small number, focus on one "
        "submodule, or collapse some."
    )


def _excess(panel: Panel) -> str:
    """What makes a panel too large to lay out; "" if nothing does."""
    if len(panel.boxes) > MAX_BOXES:
        return f"{len(panel.boxes):,} nodes, past the limit of {MAX_BOXES:,}"
    if (count := passes(panel)) > MAX_PASSES:
        return f"long edges that pass {count:,} rows of nodes, past the limit of {MAX_PASSES:,}"
    return ""


def _graph_notes(flow: Flow, scope: Scope) -> list[str]:
    """What the tracer was unsure of within `scope`, the gravest first."""
    inside = {flow.nodes[op].id for op in scope.ops}
    notes = [
        note
        for note in sorted(flow.graph.notes, key=lambda note: not note.warns)
        if scope.call.parent is None or not inside.isdisjoint(note.nodes)
    ]
    messages = list(dict.fromkeys(shortened(note.message, 400) for note in notes))
    if len(messages) > _MOST_NOTES:
        more = len(messages) - _MOST_NOTES + 1
        messages[_MOST_NOTES - 1 :] = [f"{more} more such notes belong to the marked boxes."]
    return messages


def _insides(item: Item) -> Iterator[Item]:
    """The blocks behind a box that have something to show, the one that it opens to first."""
    if item.kind == "fold":
        for member in (typical(item), *item.parts):
            yield from _insides(member)
    elif item.kind == "row":
        for part in item.parts:
            yield from _insides(part)
    elif item.parts and not (item.scope and item.scope.collapsed):
        yield item


def _add_insides(drafts: list[Draft], fitter: Fitter) -> bool:
    """Append a panel for each further structure; False if there are too many."""
    seen = {draft.subject.structure for draft in drafts}
    for draft in drafts:
        for block in (block for item in draft.items for block in _insides(item)):
            if block.structure not in seen:
                if len(drafts) > _MOST_PANELS:
                    return False
                seen.add(block.structure)
                drafts.append(opened_panel(fitter, block))
    return True


def _linked(drafts: list[Draft], shown: int, labeller: Labeller) -> list[Panel]:
    """The panels, with each box tied to the panel of its inside and to its nodes."""
    numbers = {draft.subject.structure: number for number, draft in enumerate(drafts) if number}
    tags = {d.subject.structure: t for d, t in zip(drafts[1:shown], ascii_uppercase, strict=False)}
    at_hand = {_opens(item) for draft in drafts[:shown] for item in draft.items}
    # No box on show opens to these panels, so the boxes that hold them further down say so.
    deeper = {structure: tag for structure, tag in tags.items() if structure not in at_hand}
    panels: list[Panel] = []
    for draft in drafts:
        boxes = []
        for item, box in zip(draft.items, draft.panel.boxes, strict=True):
            nodes = tuple(labeller.flow.nodes[op].id for op in item.ops)
            opens, tag = numbers.get(_opens(item)), tags.get(_opens(item), "")
            held = {deeper.get(part.structure, "") for part in item.walk()} if deeper else set()
            if not tag and (held := held - {""}):
                tag = f"has {', '.join(sorted(held))}"
            tooltip = tooltip_of(item, labeller.costs)
            boxes.append(
                replace(
                    box,
                    nodes=nodes,
                    tooltip=tooltip,
                    opens=opens,
                    tag=tag,
                    has_inside=opens is not None,
                )
            )
        tag = tags.get(draft.subject.structure, "") if panels else ""
        panels.append(replace(draft.panel, boxes=tuple(boxes), tag=tag))
    title, subtitle = model_heading(drafts[0].subject, labeller)
    panels[0] = replace(panels[0], title=title, subtitle=subtitle)
    return panels


def _opens(item: Item) -> int:
    """The structure of the block that a box opens to, or 0."""
    inside = next(_insides(item), None) if item.kind != "row" else None
    return inside.structure if inside else 0
