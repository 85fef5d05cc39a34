"""What was added, removed, changed and rewired between two traces."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from sphinx_modelgraph.analysis.scopes import CallTree
from sphinx_modelgraph.graph import Graph, Node, model_changes, was_corrected
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.diff.changes import Change, ChangeKind, change_lines, relabelled
from sphinx_modelgraph.view.diff.mechanisms import mechanism_changes
from sphinx_modelgraph.view.diff.pairing import NEW, OLD, Pairing, Part, pair_parts, paired_names
from sphinx_modelgraph.view.diff.rewiring import rewired_nodes
from sphinx_modelgraph.view.simplify.paths import stem_of

_MOST_LINES = 25
_REWIRED = "the same layers are connected differently"
_PLAIN = ViewOptions()


class Comparison:
    """Two runs side by side, and the changes from the old to the new.

    Only what describes the model is compared. Source lines, the names of variables, library
    versions and whatever only one of the two tracers recorded are not.
    """

    def __init__(self, old: Graph, new: Graph, view: ViewOptions = _PLAIN) -> None:
        earlier, later = sorted((old, new), key=lambda graph: graph.revision)
        self._is_same_tracer = old.revision == new.revision
        #: Two revisions of the tracer ran the same modules, so only operations can differ.
        self._is_same_model = not self._is_same_tracer and not model_changes(earlier, later)
        if self._is_same_model and was_corrected(earlier, later):
            old = new = later
        self.old, self.new = old, new
        self.contexts = ViewContext(old, view), ViewContext(new, view)
        self._flows = flows = [context.flow for context in self.contexts]
        self.root = pair_parts(*(Part(CallTree(flow).root, flow) for flow in flows))
        self._kept = [each for each in self.root.walk() if each.old and each.new]
        self._leaves = {each.ops[OLD][0]: each for each in self._kept if not each.part.module}
        #: The new position of each old node that stayed.
        self.counterparts = {op: each.ops[NEW][0] for op, each in self._leaves.items()}
        for kind in ("input", "output"):
            before, after = (
                [(at, node.name) for at, node in enumerate(flow.nodes) if node.kind == kind]
                for flow in flows
            )
            pairs = paired_names([name for _, name in before], [name for _, name in after])
            self.counterparts |= {before[was][0]: after[now][0] for was, now in pairs.items()}

    @cached_property
    def changes(self) -> list[Change]:
        """All changes: those to mechanisms, then the others in running order."""
        of_parts = [*self._changes(self.root), *self._rewired(), *self._idle_changes()]
        altered = {outer for c in of_parts if c.pairing for outer in c.pairing.lineage()}
        # Equal parts compute the same, whatever a later tracer could establish about them.
        modules = (
            p for p in self._kept if p.part.module and (self._is_same_tracer or p in altered)
        )
        return [*mechanism_changes(self.contexts, modules), *of_parts]

    @cached_property
    def totals(self) -> dict[str, str]:
        """The facts about the whole run that differ: {"mode": "eval → train"}."""
        before, after = (_totals(graph, self._is_same_tracer) for graph in (self.old, self.new))
        return {n: f"{before[n]} → {after[n]}" for n in before if before[n] != after[n]}

    def lines(self) -> list[str]:
        """The changes as text, short enough for a pull request; none if the runs are the same."""
        lines = change_lines(change for change in self.changes if not _is_detail(change))
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES - 1 :] = [f"… and {len(lines) - _MOST_LINES + 1} more changes"]
        lines += () if self._is_same_model else _end_changes(self.old, self.new)
        lines += (f"{name}: {text}" for name, text in self.totals.items())
        return [" ".join(line.split())[:300] for line in lines or self._other_tensors()[:1]]

    def _changes(self, pairing: Pairing) -> Iterator[Change]:
        """The changes at and below a part that is on both sides."""
        old, new = pairing.old, pairing.part
        assert old
        if old.name != new.name:
            yield self._name_change(pairing, old, new)
        is_relabelled = (old.label, old.weights) != (new.label, new.weights)
        if is_relabelled and not (new.module and self._is_same_model):
            yield Change("changed", new.path, *relabelled(old, new), pairing, pairing.ops)
            if old.is_layer and new.is_layer and old.label != new.label:
                return
        elif old.content == new.content and (words := self._other_values(old, new)):
            text = f"{new.type}: {', '.join(words)}"
            yield Change("changed", new.path, text, words, pairing, pairing.ops)
        for index, child in enumerate(pairing.children):
            if child.old and child.new:
                yield from self._changes(child)
            elif recount := _recount(pairing, child, _model_for(pairing.children, index)):
                yield recount
            else:
                kind: ChangeKind = "removed" if child.old else "added"
                yield Change(kind, child.part.path, child.part.label, (), child, child.ops)

    def _name_change(self, pairing: Pairing, old: Part, new: Part) -> Change:
        """A module is renamed only if its old name is gone, and its new name is new."""
        outer = pairing.parent or pairing
        before, after = (f"{part.path}." if part else "" for part in (outer.old, outer.new))
        was, now = old.path.removeprefix(before), new.path.removeprefix(after)
        is_other = (before + now).lstrip(".") in self._flows[OLD].modules
        is_other = is_other or (after + was).lstrip(".") in self._flows[NEW].modules
        verb = "runs in place of" if is_other else "renamed from"
        kind: ChangeKind = "changed" if is_other else "renamed"
        return Change(kind, new.path, f"{verb} {old.path}", [f"{verb} {was}"], pairing, pairing.ops)

    def _other_values(self, old: Part, new: Part) -> list[str]:
        """How two parts with the same content differ, in what both traces tell of them."""
        was = old.module or self._flows[OLD].nodes[old.ops[0]]
        now = new.module or self._flows[NEW].nodes[new.ops[0]]
        words = [
            f"{name} {fact} → {now.facts[name]}"
            for name, fact in was.facts.items()
            if now.facts.get(name, fact) != fact and (self._is_same_tracer or not new.module)
        ]
        if isinstance(was, Node) and isinstance(now, Node) and was.outputs == now.outputs:
            pairs = zip(was.masks, now.masks, strict=False)
            words += ["another mask"] if any(one != other for one, other in pairs) else []
        return words

    def _rewired(self) -> Iterator[Change]:
        for node, part in rewired_nodes(self._flows, self.counterparts, self._leaves):
            path = part.parent.part.path if part and part.parent else ""
            ops = part.ops if part else ([node], [self.counterparts[node]])
            yield Change("rewired", path, _REWIRED, ["rewired"], part, ops)

    def _idle_changes(self) -> Iterator[Change]:
        """Changes among the modules that hold weights but do not run."""
        before, after = ({} if self._is_same_model else _idle(g) for g in (self.old, self.new))
        sides: dict[ChangeKind, tuple[dict[str, str], dict[str, str]]]
        sides = {"removed": (before, after), "added": (after, before)}
        for kind, (mine, theirs) in sides.items():
            extra = Counter(mine.values()) - Counter(theirs.values())
            for path, text in mine.items():
                if text in extra and theirs.get(path) != text:
                    yield Change(kind, path, text)

    def _other_tensors(self) -> list[str]:
        """Lines for two traces that differ only in what the same operations read or give."""
        lines = []
        for pair in self.counterparts.items() if self._is_same_tracer else ():
            was, now = (
                ", ".join(_tensors(flow.nodes[node]) for node in (op, *flow.stored[op]))
                for flow, op in zip(self._flows, pair, strict=True)
            )
            if was != now:
                node = self.new.nodes[pair[NEW]]
                lines.append(f"~ {node.module or '(top)'}: tensors of {node.op}: {was} → {now}")
        return lines


def _is_detail(change: Change) -> bool:
    """Whether it lies in a module whose class changed, so that the text names only that."""
    around = change.pairing.lineage()[1:-1] if change.pairing and change.kind != "computes" else ()
    return any(each.old and each.old.type != each.part.type for each in around)


def _model_for(siblings: Sequence[Pairing], index: int) -> Pairing | None:
    """For a numbered block that only one run has, the nearest in its list that both have."""
    extra, is_new = siblings[index].part, bool(siblings[index].new)
    is_block = _kind(extra)[0].endswith(("*", "#")) and len(extra.children) > 1
    for side in (siblings[index::-1], siblings[index:]) if is_block else ():
        for other in side:
            own = other.new if is_new else other.old
            if own and own.module and _kind(own) != _kind(extra):
                break
            if own and own.module and other.old and other.new:
                return other
    return None


def _kind(part: Part) -> tuple[str, str]:
    return stem_of(part.name), part.type


def _recount(parent: Pairing, extra: Pairing, model: Pairing | None) -> Change | None:
    """The change in the count of blocks like `model`; None if `extra` only moved among them."""
    if model is None:
        return None
    before, after = (
        [_kind(part) for part in whole.children].count(_kind(like))
        for whole, like in ((parent.old, model.old), (parent.new, model.new))
        if whole and like
    )
    place = ".".join(filter(None, [parent.part.path, extra.part.name.rpartition(".")[0]]))
    text = f"{extra.part.type} ×{before} → ×{after}"
    change = Change("recounted", place, text, [text], extra, extra.ops, model)
    return change if before != after else None


def _idle(graph: Graph) -> dict[str, str]:
    used = {call.module for call in graph.calls} | {node.module for node in graph.nodes}
    ran_whole = tuple(f"{node.module}." for node in graph.nodes if node.form == "module")
    return {
        module.path: f"{module.type}({module.settings}), which does not run"
        for module in graph.modules
        if module.weights and module.path not in used and not module.path.startswith(ran_whole)
    }


def _end_changes(old: Graph, new: Graph) -> Iterator[str]:
    """The inputs and the outputs that are not on both sides."""

    def some(texts: list[str], others: list[str]) -> str:
        extra = list((Counter(texts) - Counter(others)).elements())
        return ", ".join(extra[:2] + [f"{len(extra) - 2} more"] * (len(extra) > 2)) or "none"

    for kind in ("input", "output"):
        before, after = ([_tensors(n) for n in g.nodes if n.kind == kind] for g in (old, new))
        if sorted(before) != sorted(after):
            yield f"{kind}s: {some(before, after)} → {some(after, before)}"
        elif before != after:
            yield f"{kind}s: the order changed"


def _totals(graph: Graph, with_findings: bool) -> dict[str, str]:
    """Facts of a run. `with_findings` adds those that a later tracer may find to be otherwise."""
    unlisted = set() if with_findings else {name for m in graph.modules for name in m.unlisted}
    weights = {w.name: w for module in graph.modules for w in module.weights}.values()
    frozen = sum(w.size for w in weights if not w.trainable and w.name not in unlisted)
    totals = {
        "tracer": graph.tracer,
        "mode": graph.mode,
        "method": graph.method or "forward",
        "axes": ", ".join(f"{name}={size}" for name, size in graph.dims.items()) or "none",
        "parameters": f"{graph.parameters - sum(w.size for w in weights if w.name in unlisted):,}",
        "frozen parameters": f"{frozen:,}",
    }
    if with_findings:
        totals["notes"] = ", ".join(sorted(note.kind for note in graph.notes)) or "none"
        totals["FLOPs"] = f"{sum(node.flops or 0 for node in graph.nodes):,}"
    return totals


def _tensors(node: Node) -> str:
    """ "logits float32[B,10]". The name that fx gives an operation shifts, and is left out."""
    results = (
        f"{result.dtype}[{','.join(result.axes or map(str, result.shape))}]"
        if result.shape is not None
        else result.value or ""
        for result in node.outputs
    )
    return f"{'' if node.kind in ('op', 'constant') else node.name} {', '.join(results)}".strip()
