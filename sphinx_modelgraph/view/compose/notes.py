"""The notes below a panel and below a figure. A note is for what changes the reader's idea."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from sphinx_modelgraph.analysis.facts import module_of
from sphinx_modelgraph.graph import UNKNOWN_SIZE
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.wording.basis import (
    UNKNOWN_SIZE_NOTE,
    figure_flops_note,
    worked_out_notes,
)
from sphinx_modelgraph.view.wording.text import listed, plural, short_path, shortened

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
        messages += _not_run_notes(context) + _unknown_size_notes(context)
        messages += [figure_flops_note(graph)] * ("flops" in context.view.show)
        messages += worked_out_notes(graph)
    return messages


def _unknown_size_notes(context: ViewContext) -> list[str]:
    """Explains a "?" in the shapes, unless the note on dummy values does."""
    flow = context.flow
    if "shapes" in context.view.hide or any(note.kind == "shape" for note in context.graph.notes):
        return []
    unknown = (
        op for op in context.scope.ops for r in flow.nodes[op].outputs if UNKNOWN_SIZE in r.axes
    )
    is_drawn = any(op not in context.plumbing.reasons for op in unknown)
    return [UNKNOWN_SIZE_NOTE] if is_drawn else []


def _not_run_notes(context: ViewContext) -> list[str]:
    """Names the modules that the heading counts but that did not run, with their share."""
    flow, subject = context.flow, context.scope.module
    prefix = f"{subject.path}." if subject.path else ""
    paths = [path for path in context.costs.training.not_run() if path.startswith(prefix)]
    if paths:
        # A router leaves experts idle, which its own box tells.
        mixtures = [module_of(flow, m) for m in context.mechanisms if m.kind == "experts"]
        paths = [p for p in paths if not any(_is_expert(p, mixture) for mixture in mixtures)]
    if not paths:
        return []
    idle = {w.name: w.size for path in paths for w in flow.weights_under(flow.modules[path])}
    share = sum(idle.values()) / max(1, sum(w.size for w in flow.weights_under(subject)))
    amount = "under 1%" if share < 0.01 else f"{share:.0%}"
    # The same part of every layer is named once.
    names = [short_path(re.sub(r"\.\d+\.", ".*.", path.removeprefix(prefix)), 40) for path in paths]
    if len(set(names)) == len(paths):
        names = [short_path(path.removeprefix(prefix), 40) for path in paths]
    text = f"Not run: {listed(dict.fromkeys(names), 4)}, with {amount} of the parameters."
    chosen = (flow.nodes[op] for op, note in flow.notes.items() if note.kind == "shape")
    if any(0 in (result.shape or ()) for node in chosen for result in node.outputs):
        text += " The dummy values selected nothing, so real data may reach more."
    return [text]


def _is_expert(path: str, mixture: str) -> bool:
    return path.startswith(f"{mixture}." if mixture else "") and path.rpartition(".")[2].isdigit()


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
