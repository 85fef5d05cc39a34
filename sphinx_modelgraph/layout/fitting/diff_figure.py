"""The figure of a diff that fits the page: opened as far as the changes lie, if there is room."""

from collections.abc import Collection, Mapping
from itertools import product

from msgspec.structs import replace

from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.layout.fitting.smallest_size import too_small
from sphinx_modelgraph.layout.fitting.wordings import restyled_to_fit
from sphinx_modelgraph.layout.page.assembly import page_of
from sphinx_modelgraph.layout.scene import WIDEST
from sphinx_modelgraph.request import Size, ViewOptions
from sphinx_modelgraph.view import Figure, Panel
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.diff.comparison import Comparison
from sphinx_modelgraph.view.diff.marks import MarkedRuns, are_related
from sphinx_modelgraph.view.diff.merged import merged_figure
from sphinx_modelgraph.view.diff.merging import Crowding, Merger, block_kind
from sphinx_modelgraph.view.presentation import coloured, presented_panel
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.paper import PaperWords

UNRELATED = "These models have too little in common to be drawn as one, so both are shown."
# No page holds more boxes than this, so such a figure is not even laid out.
_MOST_BOXES = 45
_MOST_TRIES = 24
# Tried with all that changed open, and then with the blocks shut.
_ROOMY = (Crowding(), Crowding(1), Crowding(1, joins_alike=True))
_CROWDED = (*_ROOMY[1:], *(Crowding(1, True, n) for n in (2, 3, 5, 7, 10, 20, 50, 200, 1000)))


def diff_figure(old: Graph, new: Graph, view: ViewOptions) -> Figure:
    """One merged figure, or both models if they are unrelated."""
    # A diff opens only what changed, so its depth is a limit and not an order to open.
    plain = replace(view, depth=None)
    comparison = Comparison(old, new, replace(plain, focus=""))
    contexts, merger = list(comparison.contexts), None
    apart, note = {"Old": old, "New": new}, UNRELATED
    if view.focus:
        kept = ((p.old.path, p.new.path) for p in comparison.root.walk() if p.old and p.new)
        paths = next((pair for pair in kept if view.focus in pair), (view.focus, view.focus))
        has_it = [path in c.flow.modules for c, path in zip(contexts, paths, strict=True)]
        if all(has_it):
            views = (replace(plain, focus=path) for path in paths)
            contexts = [ViewContext(c.graph, v) for c, v in zip(contexts, views, strict=True)]
        else:
            apart = {"Old": old} if has_it[0] else {"New": new}
            note = f"Only the {next(iter(apart)).lower()} model has {view.focus}."
    if len(apart) > 1 and (view.focus or are_related(comparison)):
        merger = Merger(MarkedRuns(comparison, contexts), view.depth)

    def at(size: Size | None) -> Figure | None:
        sized = replace(view, size=size)
        return _merged(merger, sized) if merger else _apart(apart, note, sized)

    if figure := at(view.size):
        return figure
    assert view.size
    raise too_small(view.size, lambda size: bool(at(size)))


def _merged(merger: Merger, view: ViewOptions) -> Figure | None:
    """The merged figure; None if there is a size, and nothing fits it."""
    model = merger.runs.comparison.new.model

    def made(opened: Collection[Item], crowding: Crowding) -> Figure:
        figure = merged_figure(merger, opened, crowding)
        figure = coloured(figure, merger.runs.contexts[-1], is_paper=view.style == "paper")
        return replace(figure, is_transparent=view.style == "paper")

    def fitting(figure: Figure) -> Figure | None:
        is_hopeless = len(figure.panels[0].boxes) > _MOST_BOXES
        return None if is_hopeless else restyled_to_fit(figure, model, view, view.size)

    def as_it_is(figure: Figure) -> Figure | None:
        if view.size:
            return restyled_to_fit(figure, model, view, view.size)
        words = PaperWords(model, view) if view.style == "paper" else None
        return replace(figure, panels=(presented_panel(figure.panels[0], view, words),))

    every, _ = merger.openable()
    if view.depth not in (None, "auto"):
        return as_it_is(made(every, Crowding()))
    shut = set(map(block_kind, every))
    least, _ = merger.openable(shut)
    for opened, crowding in (*product([every], _ROOMY), *product([least], _CROWDED)):
        if figure := fitting(made(opened, crowding)):
            break
    else:
        return as_it_is(made(least, Crowding(1)))
    tried = set()
    for _ in range(_MOST_TRIES if opened is least and crowding.chunk == 1 else 0):
        # The largest first, since a box says the least about it.
        left = [item for item in merger.openable(shut)[1] if block_kind(item) not in tried]
        if not left:
            break
        tried.add(kind := block_kind(max(left, key=lambda item: len(item.ops))))
        if wider := fitting(made(merger.openable(shut - {kind})[0], crowding)):
            figure, shut = wider, shut - {kind}
    return figure


def _apart(graphs: Mapping[str, Graph], note: str, view: ViewOptions) -> Figure | None:
    """The overview of each of `graphs` under its tag."""
    figures = []
    # Each is drawn in full words, and the pair is then fitted as one.
    plain = replace(view, size=None, style="boxes")
    for depth in (view.depth, 1) if view.depth in (None, "auto") else (view.depth,):
        each = [
            build_figure(g, replace(plain, depth=depth), insides=False) for g in graphs.values()
        ]
        before, after = each[0], each[-1]
        figure = Figure(
            tuple(map(_overview, each, graphs)),
            shown=len(each),
            notes=(note,),
            warnings=tuple(warning for warning in after.warnings if warning in before.warnings),
            symbols=before.symbols | after.symbols,
            is_transparent=view.style == "paper",
        )
        if not (view.size or view.style == "paper") and page_of(figure).fits:
            return figure
        # Their headings tell the two apart.
        headed = replace(view, show=(*view.show, "heading"), hide=())
        if fitted := restyled_to_fit(figure, "", headed, view.size):
            return fitted
        figures.append(figure)
    if view.size:
        return None
    return min(figures, key=lambda each: (page_of(each).width > WIDEST, page_of(each).height))


def _overview(figure: Figure, tag: str) -> Panel:
    """The first panel alone. Only the nodes of the new graph can be looked up."""
    boxes = tuple(
        replace(box, opens=None, tag="", has_inside=False, nodes=box.nodes if tag == "New" else ())
        for box in figure.panels[0].boxes
    )
    return replace(figure.panels[0], boxes=boxes, tag=tag, has_heading=True)
