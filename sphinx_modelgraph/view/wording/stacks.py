"""What the layers of a stack are, where they are not all the same kind of layer."""

from collections.abc import Sequence

from sphinx_modelgraph.analysis.families import class_words, shared_start
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.patterns import sequence_text

_MINOR = ("norm", "activation", "dropout", "junction")
_MIXERS = ("attention", "recurrent")


def stack_patterns(members: Sequence[Item]) -> list[str]:
    """A line for each way in which the members differ, such as "5 local : 1 global"."""
    examples = {member.exact: member for member in members}
    majors = {exact: _major_parts(member) for exact, member in examples.items()}
    if len({len(parts) for parts in majors.values()}) > 1:
        # One lacks a part that another has, so they are told apart as wholes.
        majors = {exact: [member] for exact, member in examples.items()}
    lines = []
    for parts in zip(*majors.values(), strict=True):
        names = dict(zip(majors, _names(parts, members[0].type), strict=True))
        if len(set(names.values())) > 1:
            lines.append(sequence_text([names[member.exact] for member in members]))
    return list(dict.fromkeys(lines))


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


def _names(parts: Sequence[Item], layer_class: str) -> list[str]:
    """A word or two for each of `parts` that sets it apart from the others."""
    kinds = [_kind(part, layer_class) for part in parts]
    mechanisms = [part.mechanism for part in parts if part.mechanism]
    if len(set(kinds)) > 1 or len(mechanisms) < len(parts):
        if {m.kind for m in mechanisms} - {"mlp", "gated_mlp"} == {"experts"} and (
            len(mechanisms) == len(parts)
        ):
            return ["with experts" if m.kind == "experts" else "dense" for m in mechanisms]
        return kinds
    is_local = [bool((m.facts or {}).get("window")) for m in mechanisms]
    if len(set(is_local)) > 1:
        return ["local" if local else "global" for local in is_local]
    words = [[m.settings, *m.lines] for m in mechanisms]
    own = [[w for w in each if w and not all(w in other for other in words)] for each in words]
    return [f"with {each[0]}" if each else "without" for each in own]


def _kind(part: Item, layer_class: str) -> str:
    """A mechanism's title, or a class's name without the model's own name before it."""
    if part.mechanism:
        title = part.mechanism.title
        return title if title[:2].isupper() else title[:1].lower() + title[1:]
    words = class_words(part.type)
    shared = len(shared_start([words, class_words(layer_class)]))
    return "".join(words[shared:]) if 0 < shared < len(words) else part.type or "other"
