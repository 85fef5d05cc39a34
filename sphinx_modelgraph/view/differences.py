"""How the members of a fold differ, so that the fold never claims more than is true."""

from collections import Counter
from typing import NamedTuple

from sphinx_modelgraph.view.costs import Costs
from sphinx_modelgraph.view.items import Item
from sphinx_modelgraph.view.text import listed


class Difference(NamedTuple):
    """A remark for the box, and the end of a sentence for the panel's notes."""

    remark: str
    explanation: str = ""


def typical(item: Item) -> Item:
    """The member that stands for a fold; any other item stands for itself."""
    while item.kind == "fold":
        structures = Counter(member.structure for member in item.parts)
        exacts = Counter(member.exact for member in item.parts)
        members = item.parts
        # In a tie the first member is the likely exception: it is the one that downsamples.
        item = max(
            members, key=lambda m: (structures[m.structure], exacts[m.exact], m is not members[0])
        )
        item = next(member for member in members if member.exact == item.exact)
    return item


def difference(fold: Item, costs: Costs) -> Difference | None:
    """What sets some members of `fold` apart, if anything does."""
    members = fold.parts
    exacts = [member.exact for member in members]
    structures = [member.structure for member in members]
    if len(set(exacts)) == 1:
        return None
    if len(set(exacts[1:])) == 1:
        return Difference("first differs", f"the first {_contrast(members[0], members[1], costs)}")
    if len(set(exacts[:-1])) == 1:
        return Difference("last differs", f"the last {_contrast(members[-1], members[0], costs)}")
    if all(a == b for a, b in zip(exacts, exacts[2:], strict=False)):
        contrast = _contrast(members[1], members[0], costs)
        return Difference("two kinds in turn", f"every second one {contrast}")
    if len(set(structures)) > 1:
        usual = typical(fold)
        odd = [member for member in members if member.structure != usual.structure]
        contrasts = {_contrast(member, usual, costs) for member in odd}
        how = contrasts.pop() if len(contrasts) == 1 else "is built differently"
        which = "the first" if odd == [members[0]] else f"each of {len(odd)}"
        which = "one" if which == "each of 1" else which
        return Difference("members differ", f"{which} {how}, and sizes vary")
    sizes = [costs.parameters(member) for member in members]
    grows = sizes == sorted(sizes) and sizes[0] < sizes[-1]
    if len(set(sizes)) == 1 and len({_shapes(member, costs) for member in members}) == 1:
        return Difference("settings differ")
    return Difference("widths grow" if grows else "sizes differ")


def _contrast(odd: Item, usual: Item, costs: Costs) -> str:
    """How `odd` is unlike `usual`, as the predicate of a sentence."""
    if odd.structure == usual.structure:
        (taken, given), (usually_taken, usually_given) = _shapes(odd, costs), _shapes(usual, costs)
        if taken != usually_taken:
            return "takes an input of another size"
        return "gives another size" if given != usually_given else "has other settings"
    mine, theirs = _contents(odd, costs), _contents(usual, costs)
    changes = [
        f"{verb} {listed(_outermost(list(extra)), 3)}"
        for verb, extra in (("adds", mine - theirs), ("has no", theirs - mine))
        if extra
    ]
    return " and ".join(changes) or "is wired differently"


def _shapes(item: Item, costs: Costs) -> tuple[object, object]:
    result = costs.flow.result
    return tuple(
        tuple(result(outlet).shape for outlet in outlets[:1])
        for outlets in (item.entering, item.results)
    )  # type: ignore[return-value]


def _contents(item: Item, costs: Costs) -> Counter[str]:
    """The names of the modules and loose operations in an item."""
    names: Counter[str] = Counter()
    for part in item.walk():
        if part.kind == "op" and part.family == "junction" and len(part.entering) > 1:
            is_sum = "add" in costs.flow.nodes[part.ops[0]].op.lower()
            is_skip = is_sum and any(outlet in item.entering[:1] for outlet in part.entering)
            names["skip connection" if is_skip else costs.flow.nodes[part.ops[0]].op] += 1
        elif part.kind == "op":
            names[costs.flow.nodes[part.ops[0]].op] += 1
        elif part is not item and part.kind in ("layer", "block", "row") and part.path:
            name = part.path.removeprefix(f"{item.path}.")
            names[(part.type or name) if name.rpartition(".")[2].isdigit() else name] += 1
    return names


def _outermost(names: list[str]) -> list[str]:
    modules = [name for name in names if not any(name.startswith(f"{n}.") for n in names)]
    # Layers that only have a class name are the inside of one that has a path.
    return [name for name in modules if not name[:1].isupper()] or modules
