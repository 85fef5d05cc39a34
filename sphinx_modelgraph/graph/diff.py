"""What was added, removed, changed and rewired between two traces."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from sphinx_modelgraph.graph.changes import (
    Change,
    ChangeKind,
    change_lines,
    relabelled,
    weights_change,
)
from sphinx_modelgraph.graph.model import Graph, Node
from sphinx_modelgraph.graph.pairing import Pairing, pair_parts
from sphinx_modelgraph.graph.parts import parts_of
from sphinx_modelgraph.graph.revisions import reconciled
from sphinx_modelgraph.graph.rewiring import Rewiring

_MOST_LINES = 25
_REWIRED = "the same layers are connected differently"


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Two graphs side by side, and the changes from the old to the new."""

    old: Graph
    new: Graph
    root: Pairing
    #: The new id of each old node that stayed.
    counterparts: dict[str, str]
    changes: tuple[Change, ...]

    @property
    def totals(self) -> dict[str, str]:
        """The facts about the whole run that differ: {"mode": "eval → train"}."""
        before, after = _totals(self.old), _totals(self.new)
        return {n: f"{before[n]} → {after[n]}" for n in before if before[n] != after[n]}

    def lines(self) -> list[str]:
        """The changes as text, short enough for a pull request; none if the runs are the same."""
        old, new = _comparable(self.old), _comparable(self.new)
        if old == new:
            return []
        # One line says that a module is rewired, however many of its parts are.
        told = {c.path if c.kind == "rewired" else c: c for c in self.changes if not c.is_detail}
        lines = change_lines(told.values())
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES - 1 :] = [f"… and {len(lines) - _MOST_LINES + 1} more changes"]
        lines += [*_end_changes(old, new), *(f"{n}: {text}" for n, text in self.totals.items())]
        return [" ".join(line.split())[:300] for line in lines or [_smallest_change(old, new)]]


def compare_graphs(old: Graph, new: Graph) -> Comparison:
    """Line two runs up.

    Source lines, library versions and the modules in which classes are defined do not count, and
    neither does what a later revision of the tracer added.
    """
    old, new = reconciled(old, new)
    root = pair_parts(parts_of(old), parts_of(new))
    rewiring = Rewiring(old, new, root)
    rewired: dict[Pairing, list[Change]] = defaultdict(list)
    for node, pairing in rewiring.rewired():
        level = pairing.parent if pairing and pairing.parent else root
        ends = (node,), (rewiring.counterparts[node],)
        parts = (pairing,) if pairing else ()
        rewired[level].append(Change("rewired", level.part.path, _REWIRED, *ends, parts))
    changes = (*_changes(root, rewired), *_idle_changes(old, new))
    return Comparison(old, new, root, rewiring.counterparts, changes)


def diff_graphs(old: Graph, new: Graph) -> str:
    """The changes from `old` to `new`, one to a line; "" if there are none."""
    if _comparable(old) == _comparable(new):
        return ""
    return "\n".join(compare_graphs(old, new).lines())


def _comparable(graph: Graph) -> Graph:
    """`graph` without what says nothing about the model."""
    return replace(
        graph,
        worked_out={},
        versions={},
        device="",
        symbols={},
        calls=tuple(replace(call, variables=()) for call in graph.calls),
        # A note's message may quote a source line.
        notes=tuple(replace(note, message="") for note in graph.notes),
        modules=tuple(replace(module, symbol="") for module in graph.modules),
        nodes=tuple(replace(node, source="", via=(), symbol="") for node in graph.nodes),
    )


def _changes(pairing: Pairing, rewired: dict[Pairing, list[Change]]) -> Iterator[Change]:
    """The changes at and below a part that is on both sides."""
    old, new = pairing.old, pairing.new
    assert old
    assert new
    if old.name != new.name and old.is_module:
        yield _change("renamed", new.path, f"renamed from {old.path}", pairing)
    if old.label != new.label:
        yield _change("changed", new.path, relabelled(old.label, new.label), pairing)
    elif old.weights != new.weights:
        yield _change("changed", new.path, weights_change(old, new), pairing)
    if old.is_layer and new.is_layer and old.label != new.label:
        return
    inner = _inner_changes(pairing, rewired)
    if old.type != new.type and old.parent:
        inner = (dataclasses.replace(change, is_detail=True) for change in inner)
    yield from inner


def _inner_changes(pairing: Pairing, rewired: dict[Pairing, list[Change]]) -> Iterator[Change]:
    path, children = pairing.part.path, pairing.children
    recounted: set[Pairing] = set()
    for (name, type), (before, after) in _repeat_counts(children).items():
        extra = [
            child
            for child in children
            if (child.part.name, child.part.type) == (name, type) and not (child.old and child.new)
        ]
        recounted.update(extra)
        place = ".".join(filter(None, [path, name.rpartition(".")[0]]))
        if extra:
            yield _change("recounted", place, f"{type} ×{before} → ×{after}", *extra)
    for child in children:
        if child.old and child.new:
            yield from _changes(child, rewired)
        elif child not in recounted:
            place = child.part.path if child.part.is_module else path
            yield _change("removed" if child.old else "added", place, child.part.label, child)
    if pairing in rewired:
        yield from rewired[pairing]
    elif pairing.old and children and not pairing.is_reordered:
        is_paired = all(child.old and child.new for child in children)
        if is_paired and pairing.old.wiring != pairing.part.wiring:
            yield Change("rewired", path, _REWIRED)


def _change(kind: ChangeKind, path: str, text: str, *pairings: Pairing) -> Change:
    old = tuple(node for pairing in pairings if pairing.old for node in pairing.old.nodes)
    new = tuple(node for pairing in pairings if pairing.new for node in pairing.new.nodes)
    return Change(kind, path, text, old, new, pairings)


def _repeat_counts(pairings: list[Pairing]) -> dict[tuple[str, str], tuple[int, int]]:
    """For each kind of numbered block that both sides have, its counts if they differ."""
    before, after = (
        Counter((part.name, part.type) for part in parts if part and part.is_numbered_block)
        for parts in ([p.old for p in pairings], [p.new for p in pairings])
    )
    return {kind: (n, after[kind]) for kind, n in before.items() if after[kind] not in (0, n)}


def _idle_changes(old: Graph, new: Graph) -> Iterator[Change]:
    """Changes among the modules that hold weights but do not run."""

    def idle(graph: Graph) -> dict[str, str]:
        used = {call.module for call in graph.calls} | {node.module for node in graph.nodes}
        ran_whole = tuple(f"{node.module}." for node in graph.nodes if node.form == "module")
        return {
            module.path: f"{module.type}({module.settings}), which does not run"
            for module in graph.modules
            if module.weights and module.path not in used and not module.path.startswith(ran_whole)
        }

    before, after = idle(old), idle(new)
    sides: dict[ChangeKind, tuple[dict[str, str], dict[str, str]]]
    sides = {"removed": (before, after), "added": (after, before)}
    for kind, (mine, theirs) in sides.items():
        extra = Counter(mine.values()) - Counter(theirs.values())
        yield from (
            Change(kind, path, text)
            for path, text in mine.items()
            if text in extra and theirs.get(path) != text
        )


def _end_changes(old: Graph, new: Graph) -> Iterator[str]:
    """The inputs and the outputs that are not on both sides."""

    def some(texts: list[str], others: list[str]) -> str:
        extra = list((Counter(texts) - Counter(others)).elements())
        return ", ".join(extra[:2] + [f"{len(extra) - 2} more"] * (len(extra) > 2)) or "none"

    for kind in ("input", "output"):
        before, after = (
            [f"{node.name} {_results(node)}".strip() for node in graph.nodes if node.kind == kind]
            for graph in (old, new)
        )
        if sorted(before) != sorted(after):
            yield f"{kind}s: {some(before, after)} → {some(after, before)}"
        elif before != after:
            yield f"{kind}s: the order changed"


def _totals(graph: Graph) -> dict[str, str]:
    weights = {weight.name: weight for module in graph.modules for weight in module.weights}
    return {
        "tracer": graph.tracer,
        "mode": graph.mode,
        "method": graph.method or "forward",
        "axes": ", ".join(f"{name}={size}" for name, size in graph.dims.items()) or "none",
        "notes": ", ".join(sorted(note.kind for note in graph.notes)) or "none",
        "parameters": f"{graph.parameters:,}",
        "frozen parameters": f"{sum(w.size for w in weights.values() if not w.trainable):,}",
        "FLOPs": f"{sum(node.flops or 0 for node in graph.nodes):,}",
    }


def _results(node: Node) -> str:
    return ", ".join(
        f"{result.dtype}[{','.join(result.axes or map(str, result.shape))}]"
        if result.shape is not None
        else result.value or ""
        for result in node.outputs
    )


def _smallest_change(old: Graph, new: Graph) -> str:
    """A line for two traces that differ in nothing that the other comparisons look at."""
    for was, now in zip(old.nodes, new.nodes, strict=False):
        if _results(was) != _results(now):
            return f"~ {now.module or '(top)'}: {now.op} gives {_results(was)} → {_results(now)}"
        for name in was.__struct_fields__:
            if getattr(was, name) != getattr(now, name):
                return f"~ {now.id}: {name} {getattr(was, name)!r} → {getattr(now, name)!r}"
    if old.edges != new.edges:
        return f"~ (top): {_REWIRED}"
    name = next(n for n in old.__struct_fields__ if getattr(old, n) != getattr(new, n))
    return f"~ the trace's {name!r} field changed"
