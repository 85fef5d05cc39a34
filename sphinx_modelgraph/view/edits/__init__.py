"""An author's edits: `labels`, `notes`, `highlight`, `groups`, `collapse` and `colors`.

They are marks on the tree of calls, which the later passes honour. So they need no new trace, and
they cannot change an arrow or a number. An operation or a function that an edit names gets a scope
of its own in that tree.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sphinx_modelgraph.analysis.mechanisms import Mechanism
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.request.titles import split_titles
from sphinx_modelgraph.typeset import joined, read_text
from sphinx_modelgraph.view.edits.colours import Colouring, find_colours
from sphinx_modelgraph.view.edits.ends import EndEdit, EndEdits
from sphinx_modelgraph.view.edits.groups import add_groups
from sphinx_modelgraph.view.edits.matching import CallFinder
from sphinx_modelgraph.view.figure import Frame


class Edits(NamedTuple):
    """The edits that are no marks in the tree, and a warning for each that has no effect."""

    ends: EndEdits
    colouring: Colouring
    warnings: list[str]


def apply_edits(
    root: Scope, plumbing: Plumbing, view: ViewOptions, mechanisms: Callable[[], list[Mechanism]]
) -> Edits:
    """Mark the edits of `view` under `root`. `mechanisms` is asked only if an edit needs them."""
    ends: EndEdits = defaultdict(EndEdit)
    if not any((view.labels, view.notes, view.highlight, view.groups, view.collapse, view.colors)):
        return Edits(ends, Colouring(), [])
    finder = CallFinder(root, plumbing, view, mechanisms)
    titles = [title for title, _ in view.groups]

    def named(option: str, pattern: str) -> Sequence[Scope | EndEdit]:
        pills = [ends[pill.kind, pill.path] for pill in finder.ends(pattern)]
        return [*finder.drawn(option, pattern, may_be_root=option == "labels"), *pills]

    shut, patterns = split_titles(view.collapse, titles)
    for pattern in (pattern for pattern in patterns if not finder.modules(pattern)):
        for each in named("collapse", pattern):
            if isinstance(each, Scope):
                each.collapsed = True
            elif len(finder.ends(pattern)) > 1:
                each.merged = pattern
    for pattern, label in view.labels:
        for each in named("labels", pattern):
            each.label = read_text(label)
    for pattern, note in view.notes:
        for each in named("notes", pattern) if pattern not in titles else ():
            each.note = joined(" ", filter(None, [each.note, read_text(note)]))
    stressed, patterns = split_titles(view.highlight, titles)
    for pattern in patterns:
        for each in named("highlight", pattern):
            each.is_highlighted = True

    def note_of(title: str) -> str:
        return joined(" ", (read_text(note) for key, note in view.notes if key == title))

    groups = add_groups(view.groups, finder)
    for title in titles:
        frame = Frame(read_text(title), "", id=title, note=note_of(title))
        frame = frame._replace(emphasis="highlight") if title in stressed else frame
        for pill in finder.ends_of_group(title):
            end = ends[pill.kind, pill.path]
            if title not in shut:
                end.frame = frame
            elif all(group.label != title for group in groups):
                end.merged, end.note = frame.title, frame.note
                end.is_highlighted |= title in stressed
    for group in groups:
        group.collapsed = group.label in shut
        group.is_highlighted = group.label in stressed
        group.label, group.note = read_text(group.label), note_of(group.label)
    if "notes" in view.hide:
        for end in ends.values():
            end.note, end.frame = "", end.frame and end.frame._replace(note="")
    colouring = find_colours(view, finder, groups)
    return Edits(ends, colouring, finder.warnings)
