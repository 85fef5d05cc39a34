"""The names at the head of an item's box."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from sphinx_modelgraph.analysis.families import class_words, shared_start
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.view.figure import Name
from sphinx_modelgraph.view.simplify.fuse import is_loose
from sphinx_modelgraph.view.simplify.items import Item, typical
from sphinx_modelgraph.view.wording.operands import operation_title

_MOST_NAMES = 3
# The least telling parts: a title that leaves out only these needs no "…".
_JUNCTION_RANK = 4


def title_of(item: Item, plumbing: Plumbing) -> tuple[Name, ...]:
    """The names that head an item's box: the author's label, what it computes, or its class."""
    if item.is_container and not item.is_named:
        return _summary(item, plumbing)
    if item.scope:
        module = item.scope.module
        computes = item.mechanism.title if item.mechanism else ""
        is_usual = not (item.mechanism and item.mechanism.kind == "token_mixing")
        if is_usual and is_torch_layer(item) and item.family == plumbing.flow.family(module):
            # Every reader knows torch's own layers by their names, but for the axis of one.
            computes = ""
        return (Name(item.scope.label or computes or item.type, module.symbol),)
    if item.mechanism:
        return (Name(item.mechanism.title),)
    if item.is_op:
        op = item.ops[0]
        return (Name(operation_title(plumbing.flow, op), plumbing.flow.nodes[op].symbol),)
    if item.is_fold:
        return _fold_title(item, plumbing)
    if item.is_row:
        return tuple(name for part in item.parts for name in title_of(part, plumbing))
    return _function(item, plumbing) or _summary(item, plumbing)


def is_torch_layer(item: Item) -> bool:
    """Whether an item is one of the layers of `torch.nn`."""
    scope = item.scope
    return bool(
        item.is_layer and scope and scope.is_call and scope.module.symbol.startswith("torch.nn.")
    )


def counted_title(item: Item, plumbing: Plumbing) -> tuple[Name, ...]:
    """The names of an item inside another's box, where a repeat must bring its own count."""
    return _counted(title_of(item, plumbing), item.count)


def _counted(names: tuple[Name, ...], count: int) -> tuple[Name, ...]:
    if count == 1:
        return names
    text = " · ".join(name.text for name in names)
    return (Name(f"({text}) ×{count}" if names[1:] else f"{text} ×{count}", names[0].symbol),)


def _fold_title(fold: Item, plumbing: Plumbing) -> tuple[Name, ...]:
    if fold.parts[0].is_fold:
        return counted_title(fold.parts[-1], plumbing)
    member = typical(fold)
    classes = list(dict.fromkeys(part.type for part in fold.parts if not part.mechanism))
    if len(classes) > 1:
        return (Name(_shared_name(classes)),)
    if member.is_container and not member.is_named:
        return _common_summary(fold, plumbing)
    return title_of(member, plumbing)


def _common_summary(fold: Item, plumbing: Plumbing) -> tuple[Name, ...]:
    """The names of those parts that every container in a fold has."""
    member = typical(fold)
    examples = {each.structure: each for each in fold.parts}.values()
    held = [{counted_title(part, plumbing) for part in each.unwrapped()} for each in examples]
    parts = member.unwrapped()
    common = [part for part in parts if all(counted_title(part, plumbing) in each for each in held)]
    if len(common) == len(parts):
        return _summary(member, plumbing)
    names = _summary(replace(member, parts=common), plumbing) if common else (Name("Block"),)
    return names if not common or Name("…") in names else (*names, Name("…"))


def _shared_name(classes: Sequence[str]) -> str:
    """One name for the classes of a mixed stack: the words with which they all end."""
    ending = shared_start([class_words(name)[::-1] for name in classes])
    return "".join(ending[::-1]) or "Layer"


def _function(group: Item, plumbing: Plumbing) -> tuple[Name, ...]:
    """The function of the model's code that a group of loose operations comes from, if any."""
    group = group.first or group
    via = plumbing.flow.shared_via(group.ops) if is_loose(group) else ()
    if not via:
        return ()
    # A group that is only a part of a function must not claim its name.
    work = (op for op in plumbing.flow.ops_via(group.ops[0], via) if op not in plumbing.reasons)
    is_minor = next(islice(work, 2 * len(group.ops), None), None) is not None
    return () if is_minor else (Name(f"{via[-1]}()"),)


def _summary(item: Item, plumbing: Plumbing) -> tuple[Name, ...]:
    """The most telling names among an item's parts, in their order."""

    def rank(part: Item) -> int:
        if part.scope or part.is_fold or part.is_row:
            return 0 if typical(part).is_block else 1
        return _JUNCTION_RANK if part.family == "junction" else 2 if part.family else 3

    ranked: dict[Name, int] = {}
    parts = item.unwrapped()
    titles = [title_of(part, plumbing) for part in parts]
    uses = Counter(titles)
    for part, title in zip(parts, titles, strict=True):
        is_counted = uses[title] == 1 and not (part.is_fold and typical(part).is_group)
        for name in _counted(title, part.count) if is_counted else title:
            ranked.setdefault(name, rank(part))
    ranked.pop(Name("…"), None)
    kept = sorted(ranked, key=lambda name: ranked[name])[:_MOST_NAMES]
    if sum(ranked[name] < 2 for name in kept) > 1:
        # Between layers, a sum is no news.
        kept = [name for name in kept if ranked[name] < _JUNCTION_RANK]
    while len(kept) > 1 and sum(len(name.text) for name in kept) > 40:
        kept.pop()
    names = [name for name in ranked if name in kept]
    is_cut = any(name not in kept and ranked[name] < _JUNCTION_RANK for name in ranked)
    # One name must not pass for one part, nor a few layers for a row.
    mentions = Counter(name for title in titles for name in title)
    is_cut |= any(mentions[name] > 1 and (ranked[name] < 2 or not names[1:]) for name in names)
    return (*names, Name("…")) if is_cut else tuple(names)
