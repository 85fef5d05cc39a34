"""What was added, removed and changed between two traces, in a few lines."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from string import digits

from msgspec.structs import replace

from sphinx_modelgraph.graph.model import Graph, Node
from sphinx_modelgraph.graph.parts import Part, parts_of

_MOST_LINES = 25
_MOST_ALIKE = 3
#: A sign, a path, and what happened there.
Change = tuple[str, str, str]
Pair = tuple[Part | None, Part | None]
# Children are paired by the first of these keys on which they agree.
_KEYS: tuple[Callable[[Part], Hashable], ...] = (
    lambda part: (part.name, part.content),
    lambda part: (part.name, part.type),
    lambda part: part.content,
    lambda part: part.path if part.is_module else part,
)


def diff_graphs(old: Graph, new: Graph) -> str:
    """The changes from `old` to `new`, one to a line; "" if there are none.

    Source lines, library versions and the modules in which classes are defined do not count.
    """
    old, new = _comparable(old), _comparable(new)
    if old == new:
        return ""
    changes = [*_changes(parts_of(old), parts_of(new)), *_idle_changes(old, new)]
    lines = _summarised(changes)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"… and {len(lines) - _MOST_LINES + 1} more changes"]
    totals = [
        f"{name}: {before} → {after}"
        for (name, before), after in zip(_totals(old).items(), _totals(new).values(), strict=True)
        if before != after
    ]
    lines = [*lines, *_end_changes(old, new), *totals] or [_smallest_change(old, new)]
    return "\n".join(" ".join(line.split())[:300] for line in lines)


def _comparable(graph: Graph) -> Graph:
    return replace(
        graph,
        versions={},
        device="",
        symbols={},
        # A note's message may quote a source line.
        notes=tuple(replace(note, message="") for note in graph.notes),
        modules=tuple(replace(module, symbol="") for module in graph.modules),
        nodes=tuple(replace(node, source="", via=(), symbol="") for node in graph.nodes),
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


def _changes(old: Part, new: Part) -> Iterator[Change]:
    if old.name != new.name and old.is_module:
        yield "~", new.path, f"renamed from {old.path}"
    if old.content == new.content:
        return
    if old.label != new.label:
        yield "~", new.path, _relabelled(old.label, new.label)
    elif old.weights != new.weights:
        yield "~", new.path, f"{_weights(old)} → {_weights(new)}"
    is_layer = all(len(p.children) == 1 and not p.children[0].is_module for p in (old, new))
    if (old.type != new.type and old.parent) or (is_layer and old.label != new.label):
        return
    pairs = _paired(old.children, new.children, _KEYS)
    recounted = set()
    for kind, (before, after) in _repeat_counts(pairs).items():
        recounted.add(kind)
        path = ".".join(filter(None, [new.path, kind[0].rpartition(".")[0]]))
        yield "~", path, f"{kind[1]} ×{before} → ×{after}"
    for was, now in pairs:
        if was and now:
            yield from _changes(was, now)
        elif (part := was or now) and (part.name, part.type) not in recounted:
            yield "-" if was else "+", part.path if part.is_module else new.path, part.label
    if all(was and now for was, now in pairs) and old.wiring != new.wiring:
        yield "~", new.path, "the same layers are connected differently"


def _relabelled(old: str, new: str) -> str:
    """Two labels as one, with only the settings that differ: "Linear(out_features=10 → 20, …)"."""
    (kind, _, before), (new_kind, _, after) = old.partition("("), new.partition("(")
    if kind != new_kind or not (before and after):
        return f"{old} → {new}"
    was, now = _settings(before[:-1]), _settings(after[:-1])
    changes = [
        f"{name.lstrip(digits)}{was.get(name, 'unset')} → {now.get(name, 'unset')}"
        for name in was | now
        if was.get(name) != now.get(name)
    ]
    rest = ["…"] * (len(changes) < len(was | now))
    return f"{kind}({', '.join(changes + rest)})"


def _settings(text: str) -> dict[str, str]:
    """The values in an argument list, by "name=" or else by position."""
    values = re.findall(r"(\w+=)?((?:\([^()]*\)|\[[^][]*\]|[^,])+)(?:, |$)", text)
    return {name or str(position): value for position, (name, value) in enumerate(values)}


def _weights(part: Part) -> str:
    frozen = sum(size for size, trainable in part.weights if not trainable)
    total = f"{sum(size for size, _ in part.weights):,} parameters"
    return f"{total}, {frozen:,} frozen" if frozen else total


def _paired(
    old: Sequence[Part], new: Sequence[Part], keys: Sequence[Callable[[Part], Hashable]]
) -> list[Pair]:
    """Line up two lists of children; one that has no counterpart is paired with None."""
    if not (old and new and keys):
        return [*((part, None) for part in old), *((None, part) for part in new)]
    before, after = [keys[0](part) for part in old], [keys[0](part) for part in new]
    # Equal ends come off first: on periodic lists the matcher is slow, and may pair them askew.
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if before[i] != after[i]), shorter)
    tail = next((i for i in range(shorter - head) if before[~i] != after[~i]), shorter - head)
    pairs: list[Pair] = list(zip(old[:head], new[:head], strict=True))
    middles = before[head : len(old) - tail], after[head : len(new) - tail]
    for tag, *ends in SequenceMatcher(None, *middles, autojunk=shorter > 1000).get_opcodes():
        was, now = old[head + ends[0] : head + ends[1]], new[head + ends[2] : head + ends[3]]
        pairs += zip(was, now, strict=True) if tag == "equal" else _paired(was, now, keys[1:])
    return pairs + list(zip(old[len(old) - tail :], new[len(new) - tail :], strict=True))


def _repeat_counts(pairs: list[Pair]) -> dict[tuple[str, str], tuple[int, int]]:
    """For each kind of numbered block that both sides have, its counts if they differ."""

    def blocks(parts: Sequence[Part | None]) -> Counter[tuple[str, str]]:
        return Counter(
            (part.name, part.type)
            for part in parts
            if part and part.name.endswith("*") and len(part.children) > 1
        )

    before, after = blocks([was for was, _ in pairs]), blocks([now for _, now in pairs])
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
    for sign, mine, theirs in (("-", before, after), ("+", after, before)):
        extra = Counter(mine.values()) - Counter(theirs.values())
        yield from (
            (sign, path, text)
            for path, text in mine.items()
            if text in extra and theirs.get(path) != text
        )


def _summarised(changes: list[Change]) -> list[str]:
    """One line for the same change in many numbered places, and one for many that are alike."""
    alike: dict[Change, dict[str, list[str]]] = {}
    for sign, path, text in changes:
        key = sign, re.sub(r"\d+", "*", path), re.sub(r"\d+", "", text)
        # Each repeat count is worth its own line.
        key = (sign, path, text) if " → ×" in text else key
        alike.setdefault(key, {}).setdefault(text, []).append(path)
    lines = []
    for (sign, _, _), places in alike.items():
        if len(places) > _MOST_ALIKE:
            (text, paths), count = next(iter(places.items())), sum(map(len, places.values()))
            lines.append(f"{sign} {paths[0] or '(top)'}: {text}, and {count - 1} more like it")
            continue
        for text, paths in places.items():
            if len(paths) > _MOST_ALIKE or len(set(paths)) < len(paths):
                lines.append(f"{sign} {_pattern(paths) or '(top)'}: {text} ({len(paths)} times)")
            else:
                lines.append(f"{sign} {', '.join(paths) or '(top)'}: {text}")
    return lines


def _pattern(paths: list[str]) -> str:
    """Paths that differ only in their numbers, with "*" for those that vary."""
    columns = zip(*(re.split(r"(\d+)", path) for path in paths), strict=False)
    return "".join(pieces[0] if len(set(pieces)) == 1 else "*" for pieces in columns)


def _smallest_change(old: Graph, new: Graph) -> str:
    """A line for two traces that differ in nothing that the other comparisons look at."""
    for was, now in zip(old.nodes, new.nodes, strict=False):
        if _results(was) != _results(now):
            return f"~ {now.module or '(top)'}: {now.op} gives {_results(was)} → {_results(now)}"
        for name in was.__struct_fields__:
            if getattr(was, name) != getattr(now, name):
                return f"~ {now.id}: {name} {getattr(was, name)!r} → {getattr(now, name)!r}"
    if old.edges != new.edges:
        return "~ (top): the same layers are connected differently"
    name = next(n for n in old.__struct_fields__ if getattr(old, n) != getattr(new, n))
    return f"~ the trace's {name!r} field changed"
