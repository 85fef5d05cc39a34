"""What the options make of a composed figure: its heading, words, notes, colours and legend."""

import re
from math import inf

from msgspec.structs import replace

from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.compose.notes import figure_notes
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import Figure, Panel
from sphinx_modelgraph.view.wording.legend import legend_of
from sphinx_modelgraph.view.wording.paper import PaperWords, with_notes_aside, without_idle_legend
from sphinx_modelgraph.view.wording.text import short_path, shortened


def has_heading(view: ViewOptions) -> bool:
    """Whether the overview has a heading. In a paper, the caption takes its place."""
    return "heading" in view.show if view.style == "paper" else "heading" not in view.hide


def presented_panel(
    panel: Panel, view: ViewOptions, words: PaperWords | None, is_overview: bool = True
) -> Panel:
    """`panel` with or without its heading, and perhaps in the words of a paper."""
    if is_overview and not has_heading(view):
        panel = replace(panel, has_heading=False)
    if not {"params", "paths"}.isdisjoint(view.hide):
        panel = _without_hidden_details(panel, view)
    if not words:
        return panel
    short = words.panel(panel)
    return replace(short, title=panel.title, subtitle=panel.subtitle) if is_overview else short


def shown_subtitle(subtitle: str, view: ViewOptions) -> str:
    """The facts of a heading without those that `hide` names."""
    facts = subtitle.split(" · ")
    if "params" in view.hide:
        facts = [fact for fact in facts if not re.search(r"\d\w? parameter", fact)]
    if "paths" in view.hide:
        facts = [fact for fact in facts if fact != short_path(view.focus, 40)]
    return " · ".join(facts)


def _without_hidden_details(panel: Panel, view: ViewOptions) -> Panel:
    panel = replace(panel, subtitle=shown_subtitle(panel.subtitle, view))
    # A panel's notes say what they are about by its path.
    return with_notes_aside(panel) if "paths" in view.hide else panel


def presented(figure: Figure, context: ViewContext, is_paper: bool = False) -> Figure:
    """`figure` with the notes on the run, the author's colours, and a legend if it needs one."""
    view, notes = context.view, figure_notes(context)
    if is_paper and "notes" not in view.show:
        # Only a doubt about the flow itself stays in sight. The rest is for the description.
        grave = {shortened(note.message, 400) for note in context.graph.notes if note.warns}
        moved = [note for note in notes if note not in grave]
        notes = [note for note in notes if note in grave]
        figure = replace(figure, asides=tuple(moved))
    if is_paper:
        figure = replace(figure, panels=tuple(map(_without_letters, figure.panels)))
        figure = without_idle_legend(figure)
    figure = replace(figure, notes=(*notes, *figure.notes), is_transparent=view.style == "paper")
    return coloured(figure, context, is_paper)


def coloured(figure: Figure, context: ViewContext, is_paper: bool = False) -> Figure:
    """`figure` in the author's colours, and with a legend if it needs one."""
    # What a colour is about is plain from the title of its box, if it has only one.
    legend_from = 1 if "legend" in context.view.show else 2 if is_paper else inf
    figure = context.edits.colouring.applied(figure, legend_from)
    return replace(figure, legend=legend_of(figure, context.view))


def _without_letters(panel: Panel) -> Panel:
    """In a paper, a band and the same name tie a box to the panel of its inside."""

    def unlettered(line: str) -> str:
        return line.partition(" (panel ")[0] if line.startswith("contains ") else line

    boxes = (replace(box, tag="", lines=tuple(map(unlettered, box.lines))) for box in panel.boxes)
    return replace(panel, boxes=tuple(boxes), tag="")
