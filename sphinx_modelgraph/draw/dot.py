"""Panels as DOT."""

import textwrap
from collections.abc import Sequence
from html import escape
from itertools import pairwise
from math import ceil

import graphviz

from sphinx_modelgraph.draw.palette import FILLS, FONT, STROKES, TITLE_MARKER
from sphinx_modelgraph.draw.tables import table_label, text_label
from sphinx_modelgraph.engine import Digraph
from sphinx_modelgraph.layout.cards import Card, Span, span, width_of
from sphinx_modelgraph.layout.extent import (
    BOX_GAP,
    CLUSTER_MARGIN,
    CLUSTER_TITLE,
    Ruler,
    cards_of,
    rank_gap,
)
from sphinx_modelgraph.layout.fitting.build import MAX_PASSES
from sphinx_modelgraph.layout.fitting.page import COLUMN, OPENED_ROOM, SHRINK
from sphinx_modelgraph.layout.skeleton import buses, columns, passes
from sphinx_modelgraph.view import Box, Figure, Frame, Panel
from sphinx_modelgraph.view.wording.text import printable, shortened

_ARROWS = {
    "tensor": {},
    "value": {"style": "dashed", "color": STROKES["value-edge"]},
    "loop": {"style": "dashed", "color": STROKES["accent"]},
}
_TAP = {"shape": "point", "width": "0.05", "height": "0.05", "color": STROKES["edge"]}
# Past this many boxes, Graphviz's searches for the best order and position take minutes.
_LARGE = 500
_HASTY = {"nslimit": "0.3", "nslimit1": "2", "mclimit": "0.2", "searchsize": "10"}
# Only `model_graph` and `make_dot` give graphs past the view's limits, and these need it.
_RUSHED = {"nslimit": "0.01", "nslimit1": "0.1", "mclimit": "0.01", "splines": "line"}


def panel_digraph(panel: Panel, cards: Sequence[Card]) -> Digraph:
    """One panel with blank labels, whose layout is the same on every machine."""
    graph = _empty([panel])
    _add_panel(graph, panel, cards, prefix="", blank=True)
    return graph


def figure_digraph(figure: Figure, dot: str = "") -> Digraph:
    """The panels that are shown at first, with their titles and notes, as one graph."""
    panels = figure.panels[: figure.shown]
    graph = _empty(panels)
    graph.program = dot
    widths = [Ruler().size(panel, OPENED_ROOM).width for panel in panels]
    across = 1
    if len(panels) > 1:
        across = 2 if widths[0] + max(widths[1:]) <= COLUMN / SHRINK else 1
        graph.attr(pack="16", packmode=f"array_ti{across}")
    for number, panel in enumerate(panels):
        with graph.subgraph(name=f"cluster_panel{number}") as frame:
            label = text_label([heading_spans(panel)])
            border = STROKES["accent"] if panel.tag else "transparent"
            frame.attr(label=label, labelloc="t", style="rounded", color=border, margin="8")
            _add_panel(frame, panel, cards_of(panel), prefix=f"p{number}", blank=False)
    notes = [f"{p.tag}: {note}" if p.tag else note for p in panels for note in p.notes]
    width = min(COLUMN, sum(widths) if across > 1 else max(widths))
    if lines := note_lines([*notes, *figure.notes], width):
        graph.attr(label=text_label(lines), labelloc="b")
    return graph


def heading_spans(panel: Panel) -> list[Span]:
    """A panel's title, for pictures."""
    tag = [span(f"{panel.tag} ", "repeat")] if panel.tag else []
    subtitle = [span(f" · {panel.subtitle}", "muted")] if panel.subtitle else []
    return [*tag, span(panel.title.text[:80], "title"), *subtitle]


def note_lines(notes: Sequence[str], width: float) -> list[list[Span]]:
    """Notes wrapped to about `width`, for pictures."""
    return [[span(n, "muted")] for note in notes for n in textwrap.wrap(note, int(width // 6.2))]


def cluster_spans(cluster: Frame) -> tuple[Span, Span]:
    """A cluster's title and its path."""
    return span(cluster.title[:120], "plain"), span(f" {cluster.path}", "muted")


def _empty(panels: Sequence[Panel]) -> Digraph:
    graph = Digraph("model")
    graph.attr(
        rankdir=panels[0].direction,
        ranksep=_inches(rank_gap(panels[0])),
        nodesep=_inches(BOX_GAP),
        fontname=FONT,
        pad=_inches(3),
    )
    if len(panels) == 1 and panels[0].frames:
        # Graphviz 2.43 fails to rank some clustered graphs without it. Where several panels are
        # packed, every release drops all clusters with it.
        graph.attr(newrank="true")
    if any(len(panel.boxes) > _LARGE for panel in panels):
        graph.attr(**_HASTY)
    if any(passes(panel) > MAX_PASSES for panel in panels):
        graph.attr(**_RUSHED)
    graph.attr("node", shape="plain", fontname=FONT, margin="0", width="0", height="0")
    graph.attr("edge", color=STROKES["edge"], arrowsize="0.65", penwidth="1.1")
    return graph


def _add_panel(
    graph: graphviz.Digraph, panel: Panel, cards: Sequence[Card], prefix: str, blank: bool
) -> None:
    path, *_ = straight = columns(panel)
    column_of = {box: number for number, column in enumerate(straight) for box in column}
    clusters = [graphviz.Digraph(f"cluster_{prefix}c{n}") for n in range(len(panel.frames))]
    for cluster, frame in zip(clusters, panel.frames, strict=True):
        title = cluster_spans(frame)
        cell = f'WIDTH="{ceil(width_of(title) + 6)}" HEIGHT="{CLUSTER_TITLE - 5}"'
        label = (
            f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0"><TR><TD {cell} '
            f'BGCOLOR="{TITLE_MARKER}"></TD></TR></TABLE>>'
        )
        cluster.attr(
            label=label if blank else text_label([title]),
            labeljust="l",
            style="rounded,filled",
            color=STROKES["frame"],
            fillcolor=FILLS["cluster"],
            margin=str(CLUSTER_MARGIN),
        )
    for number, (box, card) in enumerate(zip(panel.boxes, cards, strict=True)):
        attributes = _node_attributes(box, card, blank)
        if box.tooltip and not blank:
            attributes["tooltip"] = _tooltip(box)
        if number in column_of:
            attributes["group"] = f"{prefix}column{column_of[number]}"
        holder = graph if box.frame is None else clusters[box.frame]
        holder.node(f"{prefix}n{number}", **attributes)
    for cluster, frame in reversed(list(zip(clusters, panel.frames, strict=True))):
        (graph if frame.parent is None else clusters[frame.parent]).subgraph(cluster)
    _add_arrows(graph, panel, path, prefix)


def _add_arrows(graph: graphviz.Digraph, panel: Panel, path: list[int], prefix: str) -> None:
    """A tap on a trunk is named for its source and target, as an edge is by its two ends."""
    steps, trunks, above = set(pairwise(path)), buses(panel), _weight_ranks(panel)
    for source, target, kind, *_ in panel.arrows:
        if kind != "implied" and target not in trunks.get(source, ()):
            attributes = dict(_ARROWS[kind])
            if (source, target) in steps:
                attributes["weight"] = "8"
                # Or a cluster's weights would sit beside the one before, and push it aside.
                if panel.boxes[source].frame != panel.boxes[target].frame and above[target]:
                    attributes["minlen"] = str(1 + above[target])
            if kind == "loop":
                source, target, attributes["dir"] = target, source, "back"
            graph.edge(f"{prefix}n{source}", f"{prefix}n{target}", **attributes)
    for source, targets in trunks.items():
        tail = f"{prefix}n{source}"
        for target in targets:
            tap = f"{prefix}t{source}to{target}"
            graph.node(tap, group=f"{prefix}t{source}", **_TAP)
            graph.edge(tail, tap, arrowhead="none")
            graph.edge(tap, f"{prefix}n{target}", weight="2")
            tail = tap


def _weight_ranks(panel: Panel) -> list[int]:
    """For each box, how many ranks its weights and saved tensors take above it."""
    ranks = [0] * len(panel.boxes)
    is_fed = [box.family == "input" for box in panel.boxes]
    for source, target, *_ in sorted(panel.arrows, key=lambda arrow: arrow.target):
        is_fed[target] |= is_fed[source]
        if not is_fed[source] and panel.boxes[source].form == "entry":
            ranks[target] = max(ranks[target], ranks[source] + 1)
    return ranks


def _node_attributes(box: Box, card: Card, blank: bool) -> dict[str, str]:
    border = STROKES["alert" if box.is_alarming else "accent" if box.tag else "border"]
    if box.form in ("card", "entry"):
        return {"label": table_label(card, border, blank)}
    look = {"color": border, "fillcolor": FILLS[box.family], "style": "rounded,filled"}
    if card.width == card.height:
        label = "" if blank else text_label([card.lines[0].left])
        size = {"width": _inches(card.width), "fixedsize": "shape" if label else "true"}
        return {**look, **size, "label": label, "shape": "circle", "style": "filled"}
    return {**look, "label": table_label(card, "", blank), "shape": "box"}


def _tooltip(box: Box) -> str:
    # Graphviz reads entities and backslashes in it, and refuses a very long string.
    lines = (escape(shortened(printable(line), 400), quote=False) for line in box.tooltip[:8])
    return graphviz.nohtml("\\n".join(map(graphviz.escape, lines)))


def _inches(points: float) -> str:
    return f"{points / 72:.4f}"
