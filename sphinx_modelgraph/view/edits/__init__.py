"""An author's edits: `labels`, `notes`, `highlight` and `groups`.

They are marks on the tree of calls, which the later passes honour. So they need no new trace, and
they cannot change an arrow or a number.
"""

from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.analysis.scopes import Scope, split_titles
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.typeset import joined, read_text
from sphinx_modelgraph.view.edits.groups import add_groups
from sphinx_modelgraph.view.edits.matching import CallFinder


def apply_edits(root: Scope, plumbing: Plumbing, view: ViewOptions) -> list[str]:
    """Mark the edits of `view` under `root`. Returns a warning for each that has no effect."""
    if not (view.labels or view.notes or view.highlight or view.groups):
        return []
    finder = CallFinder(root, plumbing, view.focus)
    titles = [title for title, _ in view.groups]
    for pattern, label in view.labels:
        for scope in finder.drawn("labels", pattern, may_be_root=True):
            scope.label = read_text(label)
    for pattern, note in view.notes:
        for scope in finder.drawn("notes", pattern) if pattern not in titles else ():
            scope.note = joined(" ", filter(None, [scope.note, read_text(note)]))
    stressed, patterns = split_titles(view.highlight, titles)
    for pattern in patterns:
        for scope in finder.drawn("highlight", pattern):
            scope.is_highlighted = True
    shut, _ = split_titles(view.collapse, titles)
    for group in add_groups(view.groups, finder):
        group.collapsed = group.label in shut
        group.is_highlighted = group.label in stressed
        notes = (read_text(note) for title, note in view.notes if title == group.label)
        group.label, group.note = read_text(group.label), joined(" ", notes)
    return finder.warnings
