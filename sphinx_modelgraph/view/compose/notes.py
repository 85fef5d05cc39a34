"""The notes below a panel and below a figure. A note is for what changes the reader's idea."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.wording.basis import figure_flops_note, worked_out_notes
from sphinx_modelgraph.view.wording.text import listed, plural, shortened

_MOST_NOTES = 3


def figure_notes(context: ViewContext) -> list[str]:
    """What the tracer was unsure of, the gravest first, and then what the numbers rest on."""
    graph, scope = context.graph, context.scope
    inside = {context.flow.nodes[op].id for op in scope.ops}
    is_wanted = "notes" not in context.view.hide
    notes = [
        note
        for note in sorted(graph.notes, key=lambda note: not note.warns)
        if scope.call.parent is None or not inside.isdisjoint(note.nodes)
        if is_wanted or note.warns
    ]
    messages = list(dict.fromkeys(shortened(note.message, 400) for note in notes))
    if len(messages) > _MOST_NOTES:
        more = len(messages) - _MOST_NOTES + 1
        messages[_MOST_NOTES - 1 :] = [f"{more} more such notes belong to the marked boxes."]
    if is_wanted:
        messages += [figure_flops_note(graph)] * ("flops" in context.view.show)
        messages += worked_out_notes(graph)
    return messages


def fold_notes(explanations: Sequence[tuple[str, str]]) -> list[str]:
    """How members differ, given the name of each stack in a panel and what there is to explain."""
    places: dict[str, list[str]] = defaultdict(list)
    for place, explanation in explanations:
        if explanation:
            places[explanation].append(place)
    commonest = sorted(places, key=lambda text: -len(places[text]))[:_MOST_NOTES]

    def where(names: list[str]) -> str:
        return "each stack" if len(names) == len(explanations) > 2 else listed(names, 3)

    return [f"In {where(places[text])}, {text}." for text in commonest]


def hidden_text(reasons: Iterable[str]) -> str:
    """The line that says what was hidden; "" if nothing was."""
    counts = Counter(reasons)
    kinds = ", ".join(kind for kind, _ in counts.most_common())
    return kinds and f"Hidden: {kinds} ({plural(counts.total(), 'operation')})."
