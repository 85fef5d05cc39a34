"""The names at the head of an item's box."""

from collections import Counter

from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.view.figure import Name
from sphinx_modelgraph.view.simplify.fuse import is_loose
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.differences import typical

_MOST_NAMES = 3
# The least telling parts: a title that leaves out only these needs no "…".
_JUNCTION_RANK = 4


def title_of(item: Item, plumbing: Plumbing) -> tuple[Name, ...]:
    """The names that head an item's box."""
    if item.kind == "op":
        node = plumbing.flow.nodes[item.ops[0]]
        is_backward = node.form == "backward"
        return (Name(node.op if is_backward else node.op.strip("_"), node.symbol),)
    if item.kind == "fold":
        member = typical(item)
        if item.parts[0].kind == "fold":
            return counted_title(item.parts[-1], plumbing)
        return _summary(member, plumbing) if member.is_container else title_of(member, plumbing)
    if item.kind == "row":
        return tuple(name for part in item.parts for name in title_of(part, plumbing))
    if item.scope:
        return (Name(item.type, item.scope.module.symbol),)
    return _function(item, plumbing) or _summary(item, plumbing)


def counted_title(item: Item, plumbing: Plumbing) -> tuple[Name, ...]:
    """The names of an item inside another's box, where a fold must bring its own count."""
    *names, last = title_of(item, plumbing)
    count = f" ×{len(item.parts)}" if item.kind == "fold" and last.text != "…" else ""
    return (*names, last._replace(text=last.text + count))


def _function(group: Item, plumbing: Plumbing) -> tuple[Name, ...]:
    """The function of the model's code that a group of loose operations comes from, if any."""
    group = group.first or group
    via = plumbing.flow.shared_via(group.ops) if is_loose(group) else ()
    # A group that is only a part of a function must not claim its name.
    whole = plumbing.flow.ops_via(group.ops[0], via) if via else ()
    work = sum(op not in plumbing.reasons for op in whole)
    return (Name(f"{via[-1]}()"),) if via and len(group.ops) * 2 >= work else ()


def _summary(item: Item, plumbing: Plumbing) -> tuple[Name, ...]:
    """The most telling names among an item's parts, in their order."""

    def rank(part: Item) -> int:
        if part.scope or part.kind in ("fold", "row"):
            return 0 if typical(part).kind == "block" else 1
        return _JUNCTION_RANK if part.family == "junction" else 2 if part.family else 3

    ranked: dict[Name, int] = {}
    titles = [title_of(part, plumbing) for part in item.parts]
    uses = Counter(titles)
    for part, title in zip(item.parts, titles, strict=True):
        for name in counted_title(part, plumbing) if uses[title] == 1 else title:
            ranked.setdefault(name, rank(part))
    ranked.pop(Name("…"), None)
    kept = sorted(ranked, key=lambda name: ranked[name])[:_MOST_NAMES]
    while len(kept) > 1 and sum(len(name.text) for name in kept) > 40:
        kept.pop()
    names = [name for name in ranked if name in kept]
    is_cut = any(name not in kept and ranked[name] < _JUNCTION_RANK for name in ranked)
    return (*names, Name("…")) if is_cut else tuple(names)
