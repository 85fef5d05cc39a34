"""How the members of a fold differ, so that the fold never claims more than is true."""

from collections import Counter
from typing import NamedTuple

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.families import JUNCTIONS, plain_name
from sphinx_modelgraph.analysis.plumbing import Content
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.text import listed

_CONCAT = "a concat"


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
    if len(set(exacts)) == 1:
        return None
    is_parallel = fold.order == "parallel"
    if len(set(exacts[1:])) == 1:
        return _exception("first", members[0], members[1], costs)
    if len(set(exacts[:-1])) == 1:
        return _exception("last", members[-1], members[0], costs)
    if all(a == b for a, b in zip(exacts, exacts[2:], strict=False)):
        contrast = _contrast(members[1], members[0], costs)
        return Difference("two kinds in turn", contrast and f"every second one {contrast}")
    usual = typical(fold)
    odd = [member for member in members if member.structure != usual.structure]
    trend = _trend([member for member in members if member.structure == usual.structure], costs)
    if not odd:
        return Difference(trend.replace("widths grow", "sizes differ") if is_parallel else trend)
    contrasts = {_contrast(member, usual, costs) for member in odd}
    how = contrasts.pop() if len(contrasts) == 1 else "is built differently"
    if odd == [members[0]] and fold.order == "dense" and how == f"lacks {_CONCAT}":
        # It has only one tensor to join.
        return Difference(trend)
    if odd == [members[0]]:
        return Difference(f"first differs, {trend}", f"the first {how}")
    return Difference("members differ", f"{f'each of {len(odd)}' if odd[1:] else 'one'} {how}")


def _exception(which: str, odd: Item, usual: Item, costs: Costs) -> Difference:
    """The difference of a fold whose first or last member is unlike the others."""
    contrast = _contrast(odd, usual, costs)
    (taken, given), (usually_taken, usually_given) = _shapes(odd, costs), _shapes(usual, costs)
    verb = "differs"
    if _strides(odd) > _strides(usual) and taken != given:
        verb = "downsamples"
    elif not contrast and given != usually_given:
        return Difference(_trend([odd, usual] if which == "first" else [usual, odd], costs))
    elif not contrast and taken != usually_taken and usually_taken == given:
        axes = sum(a != b for a, b in zip(taken, given, strict=False))
        verb = "resizes" if axes != 1 else "widens" if sum(taken) < sum(given) else "narrows"
    return Difference(f"{which} {verb}", contrast and f"the {which} {contrast}")


def _trend(members: list[Item], costs: Costs) -> str:
    """How members of one structure differ."""
    sizes = [costs.parameters(member) for member in members]
    if len(set(sizes)) == 1 and len({_shapes(member, costs) for member in members}) == 1:
        return "settings differ"
    return "widths grow" if sizes == sorted(sizes) and sizes[0] < sizes[-1] else "sizes differ"


def _contrast(odd: Item, usual: Item, costs: Costs) -> str:
    """How `odd` is built unlike `usual`, as the predicate of a sentence; "" if it is not."""
    if odd.structure == usual.structure:
        return ""
    mine, theirs = _contents(odd, costs), _contents(usual, costs)
    changes = [
        f"{verb} {listed(_outermost(list(extra)), 3)}"
        for verb, extra in (("adds", mine - theirs), ("lacks", theirs - mine))
        if extra
    ]
    return ", and ".join(changes) or "is wired differently"


def _shapes(item: Item, costs: Costs) -> tuple[tuple[int, ...], ...]:
    """The shapes of an item's first operand and its main result."""
    return tuple(
        (costs.flow.result(outlets[0]).shape or ()) if outlets else ()
        for outlets in (item.entering, item.results)
    )


def _strides(item: Item) -> int:
    """How many of an item's layers shrink their input by a stride."""
    modules = (part.scope.module for part in item.walk() if part.kind == "layer" and part.scope)
    strides = (m.facts.get("stride") for m in modules if "Transpose" not in m.type)
    return sum(set(s if isinstance(s, tuple) else [s]) - {1, None} != set() for s in strides)


def _contents(item: Item, costs: Costs) -> Counter[str]:
    """The names of the modules and loose operations in an item."""
    names: Counter[str] = Counter()
    for part in item.walk():
        if part.kind == "op":
            name = plain_name(costs.flow.nodes[part.ops[0]].op)
            if name == "add":
                kinds = [costs.plumbing.content[source] for source, _ in part.entering]
                is_skip = kinds.count(Content.DATA) > 1
                name = "a skip connection" if is_skip else "a mask or bias"
            names[_CONCAT if JUNCTIONS.get(name) == "concat" else name] += 1
        elif part is not item and part.kind in ("layer", "block", "row") and part.path:
            name = part.path.removeprefix(f"{item.path}.")
            names[(part.type or name) if name.rpartition(".")[2].isdigit() else name] += 1
    return names


def _outermost(names: list[str]) -> list[str]:
    prefixes = tuple(f"{name}." for name in names)
    modules = [name for name in names if not name.startswith(prefixes)]
    # Layers that only have a class name are the inside of one that has a path.
    return [name for name in modules if not name[:1].isupper()] or modules
