"""What the layers of a stack are, where they are not all the same kind of layer."""

from collections.abc import Sequence

from sphinx_modelgraph.analysis.families import class_words, shared_start
from sphinx_modelgraph.analysis.mechanisms import Mechanism
from sphinx_modelgraph.view.simplify.items import Item, combined, typical
from sphinx_modelgraph.view.wording.patterns import sequence_text, where_text

_MINOR = ("norm", "activation", "dropout", "junction")
_MIXERS = ("attention", "recurrent")
_MOST_TURNS = 3


def stack_patterns(members: Sequence[Item]) -> list[str]:
    """A line for each way in which the members differ, such as "5 local : 1 global"."""
    examples = {member.exact: member for member in members}
    majors = {exact: _major_parts(member) for exact, member in examples.items()}
    if len({len(parts) for parts in majors.values()}) > 1:
        # One lacks a part that another has, so they are told apart as wholes.
        majors = {exact: [member] for exact, member in examples.items()}
    classes = {member.type for member in members}
    lines = []
    for parts in zip(*majors.values(), strict=True):
        of_kind = dict(zip(majors, parts, strict=True))
        if classes.issuperset(part.type for part in parts) or any(p.mechanism for p in parts):
            lines += _pattern([of_kind[member.exact] for member in members], classes)
    if not lines and len(classes) > 1:
        lines = _pattern(members, classes)
    return list(dict.fromkeys(lines))


def major_kinds(block: Item) -> frozenset[str]:
    """The mechanisms among a layer's large parts, such as attention and an MLP."""
    if block.is_group:
        return frozenset().union(*map(major_kinds, block.parts))
    parts = [block] if block.mechanism else _major_parts(block)
    return frozenset(part.mechanism.title for part in parts if part.mechanism)


def by_structure(items: Sequence[Item]) -> dict[int, Item]:
    """One of `items` for each structure among them."""
    return {item.structure: item for item in items}


def example_of(item: Item) -> Item:
    """What a panel shows of an item: a typical member, or one of each kind that takes turns."""
    if item.is_fold and item.order == "series" and not item.mechanism:
        of_structure = {s: major_kinds(member) for s, member in by_structure(item.parts).items()}
        kinds = [of_structure[member.structure] for member in item.parts]
        period = len(set(kinds))
        if 1 < period <= min(_MOST_TURNS, len(kinds) - 1) and kinds[period:] == kinds[:-period]:
            return combined("group", item.parts[:period])
    return typical(item)


def _major_parts(block: Item) -> list[Item]:
    """The mechanisms and other large parts of a layer, without the modules that only wrap them."""
    found = []
    for part in block.parts:
        if is_wrapping(part):
            found += _major_parts(part)
        elif part.family not in _MINOR and (part.is_block or part.family in _MIXERS):
            found.append(part)
    return found


def is_wrapping(block: Item) -> bool:
    """Whether a block is only a mechanism or two with their norms and residual sums."""
    if not block.is_block or block.mechanism:
        return False
    major = [part for part in block.parts if part.family not in _MINOR]
    return bool(major) and all(is_wrapping(p) or (p.mechanism and p.count == 1) for p in major)


def _reach(facts: dict[str, object]) -> str:
    """Whether attention is "local" or "global"; "" if its window is not established."""
    if "window" not in facts or facts.get("grid"):
        return ""
    return "local" if facts["window"] else "global"


def _pattern(parts: Sequence[Item], classes: set[str]) -> list[str]:
    """How one part of each layer differs from layer to layer; nothing if it does not."""
    mechanisms = [part.mechanism for part in parts if part.mechanism]
    kinds = {mechanism.kind for mechanism in mechanisms} if len(mechanisms) == len(parts) else set()
    if kinds in ({"experts", "mlp"}, {"experts", "gated_mlp"}):
        names = ["with experts" if m.kind == "experts" else "dense" for m in mechanisms]
    elif len(kinds) == 1:
        names = [_reach(mechanism.facts or {}) for mechanism in mechanisms]
        if len(set(names)) == 1 or "" in names:
            return _rare_feature(mechanisms)
    else:
        names = [_kind(part, classes) for part in parts]
    return [sequence_text(names)] if len(set(names)) > 1 else []


def _rare_feature(mechanisms: Sequence[Mechanism]) -> list[str]:
    """What only some mechanisms of one kind have: "shifted 7×7 windows in 1 of every 2"."""
    features = [", ".join([each.settings, *each.lines]).split(", ") for each in mechanisms]
    unsaid = {"", *(word for each in mechanisms for word in each.unsettled)}
    presence = {phrase: [phrase in own for own in features] for each in features for phrase in each}
    partial = [phrase for phrase, has in presence.items() if phrase not in unsaid and not all(has)]
    return [f"{p} {where_text(presence[p])}" for p in sorted(partial, key=len, reverse=True)[:1]]


def _kind(part: Item, classes: set[str]) -> str:
    """A mechanism's title, or a class's name without the words that all the layers begin with."""
    if part.mechanism:
        title = part.mechanism.title
        return title if title[:2].isupper() else title[:1].lower() + title[1:]
    words = class_words(part.type)
    shared = len(shared_start([words, *map(class_words, classes)]))
    return "".join(words[shared:]) or part.type or "other"
