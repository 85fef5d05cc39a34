"""The figure of a diff that fits the page: opened as far as the changes lie, if there is room."""

from collections.abc import Collection
from math import ceil

from msgspec.structs import replace

from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.graph.diff import compare_graphs
from sphinx_modelgraph.graph.pairing import Pairing
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.layout.fitting.smallest_size import too_small
from sphinx_modelgraph.layout.fitting.wordings import restyled_to_fit
from sphinx_modelgraph.layout.page.assembly import page_of
from sphinx_modelgraph.layout.scene import WIDEST
from sphinx_modelgraph.request import Size, ViewOptions
from sphinx_modelgraph.view import Figure, Panel
from sphinx_modelgraph.view.diff.findings import Findings
from sphinx_modelgraph.view.diff.merged import focused, merged_figure
from sphinx_modelgraph.view.diff.plan import DiffPlan
from sphinx_modelgraph.view.presentation import presented_panel
from sphinx_modelgraph.view.wording.legend import legend_of
from sphinx_modelgraph.view.wording.paper import PaperWords

UNRELATED = "These models have too little in common to be drawn as one, so both are shown."
# No page holds more boxes than this, so such a plan is not even laid out.
_MOST_BOXES = 45
_MOST_TRIES = 24


def diff_figure(old: Graph, new: Graph, view: ViewOptions) -> Figure:
    """One merged figure, or both models if they are unrelated."""
    findings = Findings(compare_graphs(old, new), view)

    def at(size: Size | None) -> Figure | None:
        if view.focus or findings.is_related:
            return _merged(findings, size)
        return _both(old, new, replace(view, size=size))

    if figure := at(view.size):
        return figure
    assert view.size
    raise too_small(view.size, lambda size: bool(at(size)))


def _merged(findings: Findings, size: Size | None) -> Figure | None:
    """The merged figure; None if there is a size, and nothing fits it."""
    subject = focused(findings)
    if findings.view.depth not in (None, "auto"):
        return _as_it_is(DiffPlan(findings, subject), size)
    told = _told_in_words(findings)
    for short_run in (2, 1):
        if figure := _fitting(DiffPlan(findings, subject, told, short_run), size):
            return figure
    closed = set(subject.walk())
    for by_list in (False, True):
        plan = DiffPlan(findings, subject, closed, short_run=1, by_list=by_list)
        if figure := _fitting(plan, size):
            break
    else:
        return _chunked(findings, subject, closed, len(plan.pieces), size)
    tried = set(told)
    for _ in range(_MOST_TRIES):
        # The largest first, since a box says the least about it.
        left = [pairing for pairing in plan.openable if pairing not in tried]
        if not left:
            break
        tried.add(block := max(left, key=lambda pairing: len(pairing.part.nodes)))
        wider = DiffPlan(findings, subject, closed - {block}, short_run=1, by_list=by_list)
        if opened := _fitting(wider, size):
            plan, figure, closed = wider, opened, closed - {block}
    return figure


def _told_in_words(findings: Findings) -> set[Pairing]:
    """The mechanisms whose box says all: inside, only the settings of layers changed."""
    return {
        pairing
        for pairing in findings.mechanisms
        if len(findings.within[pairing]) <= 4
        and all(c.kind == "changed" for c in findings.within[pairing])
    }


def _fitting(plan: DiffPlan, size: Size | None) -> Figure | None:
    if sum(piece.is_marked for piece in plan.pieces) > _MOST_BOXES * plan.chunk:
        return None
    # Making the figure shrinks the plan.
    figure, findings = _figure_of(plan), plan.findings
    if len(plan.pieces) > _MOST_BOXES:
        return None
    return restyled_to_fit(figure, findings.comparison.new.model, findings.view, size)


def _as_it_is(plan: DiffPlan, size: Size | None) -> Figure | None:
    """The figure of a plan that cannot give way. Only a size can refuse it."""
    figure, view, model = _figure_of(plan), plan.findings.view, plan.findings.comparison.new.model
    if size:
        return restyled_to_fit(figure, model, view, size)
    words = PaperWords(model, view) if view.style == "paper" else None
    return replace(figure, panels=(presented_panel(figure.panels[0], view, words),))


def _figure_of(plan: DiffPlan) -> Figure:
    figure, view = merged_figure(plan), plan.findings.view
    return replace(figure, legend=legend_of(figure, view), is_transparent=view.style == "paper")


def _chunked(
    findings: Findings, subject: Pairing, closed: Collection[Pairing], count: int, size: Size | None
) -> Figure | None:
    """Neighbours share boxes, ever more of them, until the figure fits."""
    chunk = 1
    while chunk < count:
        chunk = ceil(chunk * 1.4)
        if figure := _fitting(DiffPlan(findings, subject, closed, 1, True, chunk), size):
            return figure
    return _as_it_is(DiffPlan(findings, subject, closed, 1, True), size)


def _both(old: Graph, new: Graph, view: ViewOptions) -> Figure | None:
    figures = []
    # Each is drawn in full words, and the pair is then fitted as one.
    plain = replace(view, size=None, style="boxes")
    for depth in (view.depth, 1) if view.depth in (None, "auto") else (view.depth,):
        before, after = (
            build_figure(g, replace(plain, depth=depth), insides=False) for g in (old, new)
        )
        figure = Figure(
            (_overview(before, "Old"), _overview(after, "New")),
            shown=2,
            notes=(UNRELATED,),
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
