"""From a Graph and view options to the Figure that fits the page."""

from sphinx_modelgraph.errors import ViewError
from sphinx_modelgraph.graph import Graph, Symbol
from sphinx_modelgraph.layout.fitting.first_page import first_panels
from sphinx_modelgraph.layout.fitting.fitter import Fitter
from sphinx_modelgraph.layout.fitting.insides import add_insides
from sphinx_modelgraph.layout.fitting.skeleton import passes
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.compose.complete import complete_panel
from sphinx_modelgraph.view.compose.linking import linked_panels
from sphinx_modelgraph.view.compose.notes import figure_notes
from sphinx_modelgraph.view.context import ViewContext, wants_every_node
from sphinx_modelgraph.view.figure import Figure, Panel

#: The most boxes in one panel. More are slow to lay out, and too many to read.
MAX_BOXES = 2000
#: The most times that edges may pass a row of boxes in one panel, for the same reason.
MAX_PASSES = 6000


def build_figure(graph: Graph, view: ViewOptions, *, insides: bool = True) -> Figure:
    """The figure of `graph`. Without `insides` it holds only the panels that are shown at first."""
    is_complete = wants_every_node(graph, view)
    context = ViewContext(graph, view, is_complete)
    notes = figure_notes(context)
    if is_complete:
        panel = complete_panel(context.scope, context.labeller, view.direction)
        if not (excess := _excess(panel)):
            return _figure(context, [panel], notes)
        if view.depth == "all":
            raise _refusal(excess)
        notes.append(f"The complete graph has {excess}, so this is the overview.")
        context = ViewContext(graph, view)
    fitter = Fitter(context)
    if isinstance(view.depth, int):
        drafts = [fitter.plain(context.outline.root)]
    else:
        drafts = first_panels(fitter, tuple(notes))
    if excess := _excess(drafts[0].panel):
        raise _refusal(excess)
    figure = _figure(context, linked_panels(drafts), notes)
    return add_insides(figure, drafts, fitter) if insides else figure


def complete_figure(graph: Graph) -> Figure:
    """Every node of `graph`, however many: for callers who lay it out themselves."""
    context = ViewContext(graph, ViewOptions(), is_complete=True)
    panel = complete_panel(context.scope, context.labeller, "TB")
    return _figure(context, [panel], figure_notes(context))


def _figure(context: ViewContext, panels: list[Panel], notes: list[str]) -> Figure:
    names = [name for p in panels for name in (p.title, *(n for b in p.boxes for n in b.title))]
    keys = [*(name.symbol for name in names), *(f.symbol for p in panels for f in p.frames)]
    symbols = {key: context.graph.symbols.get(key, Symbol()) for key in keys if key}
    return Figure(tuple(panels), len(panels), tuple(notes), tuple(context.warnings), symbols)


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
