"""From a Graph and view options to the Figure that fits the page."""

from collections.abc import Sequence
from math import inf

from msgspec.structs import replace

from sphinx_modelgraph.errors import ViewError
from sphinx_modelgraph.graph import Graph, Symbol
from sphinx_modelgraph.layout.fitting.first_page import first_panels
from sphinx_modelgraph.layout.fitting.fitter import Fitter
from sphinx_modelgraph.layout.fitting.insides import add_insides
from sphinx_modelgraph.layout.fitting.sized_page import sized_page
from sphinx_modelgraph.layout.fitting.skeleton import passes
from sphinx_modelgraph.layout.fitting.smallest_size import too_small
from sphinx_modelgraph.layout.fitting.wordings import BOXES, looks_for, restyled_to_fit
from sphinx_modelgraph.layout.scene import Room
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.compose.complete import complete_panel
from sphinx_modelgraph.view.compose.linking import linked_panels
from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.context import ViewContext, wants_every_node
from sphinx_modelgraph.view.edits.ends import with_edited_ends
from sphinx_modelgraph.view.figure import Figure, Panel
from sphinx_modelgraph.view.presentation import presented, presented_panel
from sphinx_modelgraph.view.wording.paper import PaperWords, paper_words

#: The most boxes in one panel. More are slow to lay out, and too many to read.
MAX_BOXES = 2000
#: The most times that edges may pass a row of boxes in one panel, for the same reason.
MAX_PASSES = 6000


def build_figure(graph: Graph, view: ViewOptions, *, insides: bool = True) -> Figure:
    """The figure of `graph`. Without `insides` it holds only the panels that are shown at first."""
    is_complete = wants_every_node(graph, view)
    context = ViewContext(graph, view, is_complete)
    notes: tuple[str, ...] = ()
    if is_complete:
        panel = complete_panel(context.scope, context.labeller, view.direction)
        if not (excess := _excess(panel)):
            return _finished(context, _whole(context, panel))
        if view.depth == "all":
            raise _refusal(excess)
        notes = (f"The complete graph has {excess}, so this is the overview.",)
        context = ViewContext(graph, view)
    words = paper_words(context) if view.size or view.style == "paper" else None
    look = looks_for(words, None)[0] if words else BOXES
    fitter = Fitter(context, look, "TB" if view.direction == "auto" else "")
    drafts = [fitter.plain(context.outline.root)] if isinstance(view.depth, int) else []
    if drafts and (excess := _excess(drafts[0].panel)):
        raise _refusal(excess)
    if words and (page := sized_page(context, words, view.size)):
        drafts, figure = page.drafts, page.figure
    elif words and view.size:
        raise too_small(view.size, lambda size: bool(sized_page(context, words, size, True)))
    else:
        if not drafts and words:
            # What the author has opened is more than a column holds.
            drafts = [fitter.fitted(context.outline.root, Room(inf, inf))]
        drafts = drafts or first_panels(fitter)
        if excess := _excess(drafts[0].panel):
            raise _refusal(excess)
        figure = Figure(tuple(linked_panels(drafts)), len(drafts))
        figure = presented(figure, context, bool(words))
    figure = _finished(context, replace(figure, notes=(*figure.notes, *notes)))
    if not insides:
        return _with_tooltips(figure, drafts, context)
    whole = add_insides(figure, drafts, fitter)
    inner = context.edits.colouring.applied(replace(whole, panels=whole.panels[figure.shown :]))
    return replace(whole, panels=whole.panels[: figure.shown] + inner.panels)


def complete_figure(graph: Graph) -> Figure:
    """Every node of `graph`, however many: for callers who lay it out themselves."""
    context = ViewContext(graph, ViewOptions(), is_complete=True)
    panel = complete_panel(context.scope, context.labeller, "TB")
    return _finished(context, presented(Figure((panel,)), context))


def _whole(context: ViewContext, panel: Panel) -> Figure:
    """The figure of the complete graph, of which nothing may be left out to make it fit."""
    view, model = context.view, context.graph.model
    if context.edits.ends:
        panel, _ = with_edited_ends(panel, context.edits.ends)
    figure = presented(Figure((panel,)), context, view.style == "paper")
    if not view.size:
        words = PaperWords(model, view) if view.style == "paper" else None
        return replace(figure, panels=(presented_panel(figure.panels[0], view, words),))
    if fitted := restyled_to_fit(figure, model, view, view.size):
        return fitted
    raise too_small(view.size, lambda size: bool(restyled_to_fit(figure, model, view, size)))


def _with_tooltips(figure: Figure, drafts: Sequence[Draft], context: ViewContext) -> Figure:
    """A file has tooltips where a page has details."""
    panels = (
        replace(panel, boxes=tuple(map(context.labeller.with_tooltip, panel.boxes, draft.items)))
        for panel, draft in zip(figure.panels, drafts, strict=True)
    )
    return replace(figure, panels=tuple(panels))


def _finished(context: ViewContext, figure: Figure) -> Figure:
    """`figure` with its warnings, and with what its names link to."""
    panels = figure.panels
    names = [name for p in panels for name in (p.title, *(n for b in p.boxes for n in b.title))]
    keys = [*(name.symbol for name in names), *(f.symbol for p in panels for f in p.frames)]
    symbols = {key: context.graph.symbols.get(key, Symbol()) for key in keys if key}
    return replace(figure, warnings=tuple(context.warnings), symbols=symbols)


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
