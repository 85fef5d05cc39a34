"""Which changes a figure shows, marked in the two trees of calls as an author's edits are.

Blocks with the same marks still fold, so the same change in every layer is drawn once.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from sphinx_modelgraph.analysis.plumbing import Content
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.diff.changes import Change
from sphinx_modelgraph.view.diff.comparison import Comparison
from sphinx_modelgraph.view.diff.pairing import NEW, OLD, Pairing

# Two models are versions of one if this share of either's operations has a counterpart.
_RELATED = 0.35


def are_related(comparison: Comparison) -> bool:
    """Whether the two models have enough in common to be drawn as one."""
    root = comparison.root
    assert root.old
    kept = [p for p in root.walk() if p.old and p.new and p.old.type == p.new.type]
    fewest = min(len(root.old.children), len(root.part.children))
    is_same_class = root in kept and root.part.type != "Sequential"
    if is_same_class and 2 * sum(pairing.parent is root for pairing in kept) >= fewest:
        return True
    return sum(not p.part.module for p in kept) >= _RELATED * min(map(len, root.ops))


class MarkedRuns:
    """The two runs to draw. `shown` are the changes that get a box.

    `minor` ones only follow from those, as the sizes in a reshape follow from a wider layer.
    """

    def __init__(self, comparison: Comparison, contexts: Sequence[ViewContext]) -> None:
        self.comparison, self.contexts = comparison, contexts
        changes = [change for change in comparison.changes if any(change.ops)]
        if contexts[NEW].view.focus:
            inside = [set(context.scope.ops) for context in contexts]
            changes = [c for c in changes if all(map(set.issuperset, inside, c.ops))]
        minor = self._minor(changes)
        self.minor = [change for change in changes if change in minor]
        self.shown = [change for change in changes if change not in minor]
        for side, context in enumerate(contexts):
            for change in self.shown:
                if change.kind != "computes" and not self.drawn(change.ops[side], side):
                    for op in change.ops[side]:
                        del context.plumbing.reasons[op]
        for side, context in enumerate(contexts):
            self._mark(context, side)

    def drawn(self, ops: Iterable[int], side: int) -> list[int]:
        """Those of one run's `ops` that are not plumbing."""
        hidden = self.contexts[side].plumbing.reasons
        return [op for op in ops if op not in hidden]

    def neighbours(self, removed: Pairing) -> tuple[Pairing | None, Pairing | None]:
        """The drawn parts of the new run between which a part was taken out."""
        siblings = removed.parent.children if removed.parent else [removed]
        at = siblings.index(removed)
        before, after = (
            next((each for each in side if self.drawn(each.ops[NEW], NEW)), None)
            for side in (reversed(siblings[:at]), siblings[at:])
        )
        return before, after

    def _mark(self, context: ViewContext, side: int) -> None:
        marks: dict[str, set[str]] = defaultdict(set)
        changed: set[str] = set()

        def path_of(pairing: Pairing | None) -> str | None:
            part = pairing and (pairing.old, pairing.new)[side]
            return part.path if part and part.module else None

        for change in self.shown:
            if not (pairing := change.pairing):
                continue
            is_extra = not (pairing.old and pairing.new)
            for outer in pairing.lineage()[change.kind == "recounted" :]:
                if (path := path_of(outer)) is not None:
                    is_vague = change.kind == "computes" or (is_extra and outer is pairing)
                    what = change.kind if is_vague else change.text
                    where = pairing.part.path.removeprefix(outer.part.path)
                    marks[path].add(re.sub(r"\d+", "", f"{where} {what}"))
            if change.kind == "removed":
                # No row or fold may close over the gap, and a parent keeps its own box.
                before, after = self.neighbours(pairing)
                marks[path_of(before) or ""].add("before a gap")
                changed.add(path_of(pairing.parent) or "" if not (before and after) else "")
            elif change.model and change.text.endswith("×1"):
                changed.add(path_of(change.model) or "")
            elif not is_extra and change.kind != "computes":
                changed.add(path_of(pairing) or "")
        # A further block in a list takes the marks of its like, so that it is counted with them.
        models = {path_of(c.pairing): path_of(c.model) for c in self.shown if c.model}
        models.pop(None, None)
        for scope in context.scope.walk():
            if scope.is_call and (path := scope.module.path):
                outer_path = next((p for p in _around(path) if p in models), None)
                if outer_path:
                    path = f"{models[outer_path]}{path.removeprefix(outer_path)}"
                scope.changes, scope.is_changed = frozenset(marks.get(path, ())), path in changed

    def _minor(self, changes: Sequence[Change]) -> set[Change]:
        names = set(filter(_only_renames_class, changes))
        moves = set(filter(self._only_moves_data, changes))
        causes = [c.pairing for c in changes if c.pairing and c not in names and c not in moves]
        explained = {outer for pairing in causes for outer in pairing.lineage()}
        inputs = ([n.outputs for n in c.graph.nodes if n.kind == "input"] for c in self.contexts)
        if len(set(map(tuple, inputs))) == 1:
            moves = {c for c in moves if _holder(c) in explained or (causes and self._is_aside(c))}
        return moves | names if causes else moves

    def _only_moves_data(self, change: Change) -> bool:
        is_loose = change.pairing and not change.pairing.part.module and change.kind != "rewired"
        return bool(is_loose) and not any(map(self.drawn, change.ops, (OLD, NEW)))

    def _is_aside(self, change: Change) -> bool:
        """Whether plumbing lies on a cache or a mask, and not between the input and the output."""
        return not any(
            context.plumbing.needed[op] and context.plumbing.content[op] == Content.DATA
            for context, ops in zip(self.contexts, change.ops, strict=True)
            for op in ops
        )


def _around(path: str) -> Iterable[str]:
    while path:
        yield path
        path = path.rpartition(".")[0]


def _only_renames_class(change: Change) -> bool:
    pairing = change.pairing
    if change.kind != "changed" or not (pairing and pairing.old and pairing.children):
        return False
    old, new = pairing.old, pairing.part
    is_same = (old.settings, old.weights) == (new.settings, new.weights) and old.type != new.type
    return is_same and not (new.is_layer and old.children[0].label != new.children[0].label)


def _holder(change: Change) -> Pairing | None:
    """The block that runs an operation, itself or through a layer."""
    module = change.pairing and change.pairing.parent
    return module.parent or module if module and module.part.is_layer else module
