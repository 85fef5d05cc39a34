"""A Figure as DOT that Graphviz lays out itself, for callers who add nodes of their own."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise

import graphviz

from sphinx_modelgraph.draw.palette import FONT, THICK, colour_of
from sphinx_modelgraph.draw.tables import table_label, text_label
from sphinx_modelgraph.engine import Digraph
from sphinx_modelgraph.layout.fitting.build import MAX_PASSES
from sphinx_modelgraph.layout.fitting.skeleton import buses, columns, passes
from sphinx_modelgraph.layout.page.assembly import page_of
from sphinx_modelgraph.layout.text.cards import Card, card_of, span
from sphinx_modelgraph.layout.text.headings import frame_title, heading_of, wrap_notes
from sphinx_modelgraph.view import Arrow, Box, Figure, Panel
from sphinx_modelgraph.view.wording.text import printable, shortened

_ARROW_ROLES = {"value": "value-edge", "loop": "accent"}
_MARKED = {"highlight": "accent", "added": "added", "removed": "removed", "changed": "changed"}
_NOTE_WIDTH = 400
# Past this many boxes, Graphviz's searches for the best order and position take minutes.
_LARGE = 500
_HASTY = {"nslimit": "0.3", "nslimit1": "2", "mclimit": "0.2", "searchsize": "10"}
# Only `model_graph` and `make_dot` give graphs past the view's limits, and these need it.
_RUSHED = {"nslimit": "0.01", "nslimit1": "0.1", "mclimit": "0.01", "splines": "line"}


def figure_digraph(figure: Figure, theme: str = "light") -> Digraph:
    """The panels that are shown at first, with their titles and notes, as one graph."""
    panels = figure.panels[: figure.shown]
    graph = _empty(panels, theme)
    if len(panels) > 1:
        across = 2 if any(place.x for place in page_of(figure).places) else 1
        graph.attr(pack="16", packmode=f"array_ti{across}")
    for number, panel in enumerate(panels):
        with graph.subgraph(name=f"cluster_panel{number}") as frame:
            label = text_label([heading_of(panel)], theme)
            border = colour_of("accent", theme) if number else "transparent"
            frame.attr(label=label, labelloc="t", style="rounded", color=border, margin="8")
            _add_panel(frame, panel, f"p{number}", theme)
    notes = [f"{p.tag}: {note}" if p.tag else note for p in panels for note in p.notes]
    if lines := wrap_notes([*notes, *figure.notes], _NOTE_WIDTH):
        graph.attr(label=text_label(lines, theme), labelloc="b")
    return graph


def _empty(panels: Sequence[Panel], theme: str) -> Digraph:
    graph = Digraph("model")
    graph.attr(
        rankdir=panels[0].direction,
        ranksep=_inches(20 if panels[0].style == "roomy" else 15),
        nodesep=_inches(12),
        fontname=FONT,
        pad=_inches(3),
    )
    if theme.startswith("dark"):
        graph.attr(bgcolor=colour_of("body", theme))
    if len(panels) == 1 and panels[0].frames:
        # Graphviz 2.43 fails to rank some clustered graphs without it. Where several panels are
        # packed, every release drops all clusters with it.
        graph.attr(newrank="true")
    if any(len(panel.boxes) > _LARGE for panel in panels):
        graph.attr(**_HASTY)
    if any(passes(panel) > MAX_PASSES for panel in panels):
        graph.attr(**_RUSHED)
    graph.attr("node", shape="plain", fontname=FONT, margin="0", width="0", height="0")
    graph.attr("edge", color=colour_of("edge", theme), arrowsize="0.65", penwidth="1.1")
    return graph


def _add_panel(graph: graphviz.Digraph, panel: Panel, prefix: str, theme: str) -> None:
    straight = columns(panel)
    column_of = {box: number for number, column in enumerate(straight) for box in column}
    clusters = [graphviz.Digraph(f"cluster_{prefix}c{n}") for n in range(len(panel.frames))]
    for cluster, frame in zip(clusters, panel.frames, strict=True):
        lines = [(*frame_title(frame), span(f" {frame.path}", "muted"))]
        cluster.attr(
            label=text_label([*lines, *wrap_notes([*frame.lines, frame.note], _NOTE_WIDTH)], theme),
            labeljust="l",
            style="rounded,filled",
            color=colour_of(_MARKED.get(frame.emphasis, "frame"), theme),
            fillcolor=colour_of("cluster", theme),
            margin="7",
        )
    for number, (box, card) in enumerate(zip(panel.boxes, _cards(panel, straight), strict=True)):
        attributes = _node_attributes(box, card, theme)
        if box.tooltip:
            attributes["tooltip"] = _tooltip(box)
        if box.note:
            attributes["xlabel"] = text_label(wrap_notes([box.note], _NOTE_WIDTH / 2), theme)
        if number in column_of:
            attributes["group"] = f"{prefix}column{column_of[number]}"
        holder = graph if box.frame is None else clusters[box.frame]
        holder.node(f"{prefix}n{number}", **attributes)
    for cluster, frame in reversed(list(zip(clusters, panel.frames, strict=True))):
        (graph if frame.parent is None else clusters[frame.parent]).subgraph(cluster)
    _add_arrows(graph, panel, straight[0], prefix, theme)


def _cards(panel: Panel, straight: list[list[int]]) -> list[Card]:
    """The card of each box. Those of one column have one width, so that they line up."""
    cards = [card_of(box, panel.style) for box in panel.boxes]
    for column in straight if panel.direction != "LR" else ():
        indices = [index for index in column if panel.boxes[index].form == "card"]
        width = max((cards[index].width for index in indices), default=0)
        for index in indices:
            cards[index] = Card(cards[index].lines, width, cards[index].height)
    return cards


def _add_arrows(
    graph: graphviz.Digraph, panel: Panel, path: list[int], prefix: str, theme: str
) -> None:
    """A tap on a trunk is named for its source and target, as an edge is by its two ends."""
    steps, trunks, above = set(pairwise(path)), buses(panel), _weight_ranks(panel)
    for arrow in panel.arrows:
        source, target, kind, *_ = arrow
        if kind != "implied" and target not in trunks.get(source, ()):
            attributes = _arrow_attributes(arrow, theme)
            if (source, target) in steps:
                attributes["weight"] = "8"
                # Or a cluster's weights would sit beside the one before, and push it aside.
                if panel.boxes[source].frame != panel.boxes[target].frame and above[target]:
                    attributes["minlen"] = str(1 + above[target])
            if kind == "loop":
                source, target, attributes["dir"] = target, source, "back"
            graph.edge(f"{prefix}n{source}", f"{prefix}n{target}", **attributes)
    dot = {"shape": "point", "width": "0.05", "height": "0.05", "color": colour_of("edge", theme)}
    for source, targets in trunks.items():
        tail = f"{prefix}n{source}"
        for target in targets:
            tap = f"{prefix}t{source}to{target}"
            graph.node(tap, group=f"{prefix}t{source}", **dot)
            graph.edge(tail, tap, arrowhead="none")
            graph.edge(tap, f"{prefix}n{target}", weight="2")
            tail = tap


def _arrow_attributes(arrow: Arrow, theme: str) -> dict[str, str]:
    attributes = {}
    if role := _MARKED.get(arrow.emphasis) or _ARROW_ROLES.get(arrow.kind):
        attributes["color"] = colour_of(role, theme)
    if arrow.kind != "tensor" or arrow.emphasis == "removed":
        attributes["style"] = "dashed"
    if arrow.label:
        attributes["label"] = text_label([[span(f" {arrow.label}", "muted")]], theme)
    return attributes


def _weight_ranks(panel: Panel) -> list[int]:
    """For each box, how many ranks its weights and saved tensors take above it."""
    ranks = [0] * len(panel.boxes)
    is_fed = [box.family == "input" for box in panel.boxes]
    for source, target, *_ in sorted(panel.arrows, key=lambda arrow: arrow.target):
        is_fed[target] |= is_fed[source]
        if not is_fed[source] and panel.boxes[source].form == "entry":
            ranks[target] = max(ranks[target], ranks[source] + 1)
    return ranks


def _node_attributes(box: Box, card: Card, theme: str) -> dict[str, str]:
    role = "alert" if box.is_alarming else "accent" if box.tag else "border"
    border = colour_of(_MARKED.get(box.emphasis, role), theme)
    if box.form in ("card", "entry"):
        return {"label": table_label(card.lines, card.width, border, theme)}
    look = {
        "color": border,
        "fillcolor": colour_of(box.colour or box.family, theme),
        "style": "rounded,filled",
    }
    if box.emphasis in _MARKED:
        look["penwidth"] = str(THICK)
    if card.width == card.height:
        label = text_label([card.lines[0].left], theme)
        size = {"width": _inches(card.width), "fixedsize": "shape"}
        return {**look, **size, "label": label, "shape": "circle", "style": "filled"}
    return {**look, "label": table_label(card.lines, card.width, theme=theme), "shape": "box"}


def _tooltip(box: Box) -> str:
    # Graphviz reads entities and backslashes in it, and refuses a very long string.
    lines = (escape(shortened(printable(line), 400), quote=False) for line in box.tooltip[:8])
    return graphviz.nohtml("\\n".join(map(graphviz.escape, lines)))


def _inches(points: float) -> str:
    return f"{points / 72:.4f}"
