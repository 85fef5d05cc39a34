"""Puts the parts of a wrapper such as `Residual` in its place, since its class says nothing."""

from collections import defaultdict
from collections.abc import Sequence

from sphinx_modelgraph.analysis.families import class_words
from sphinx_modelgraph.view.simplify.items import Item

# The words in the names of classes that only put a norm, a scale or a skip around another module.
_WRAPPING = {"Residual", "Skip", "Connection", "Add", "Pre", "Post", "Norm", "Scale", "Wrapper"}


def without_wrappers(items: Sequence[Item]) -> list[Item]:
    """A class is a wrapper if its name says so, or if it holds one thing here and another there."""
    wrapped = {item: inner for item in items if (inner := _wrapped(item))}
    if not wrapped:
        return list(items)
    kinds: dict[str, set[frozenset[str]]] = defaultdict(set)
    for item, inner in wrapped.items():
        # With a norm of its own, it is a layer of a stack whose mixers take turns.
        if all(part.is_op or part is inner for part in item.parts):
            telling = (part.mechanism for part in inner.walk() if part.mechanism)
            kinds[item.type].add(frozenset(each.family for each in telling if each.facts))

    def is_wrapper(item: Item) -> bool:
        # A mechanism that only some have, such as squeeze-and-excitation, is an option.
        holds_several = len(kinds[item.type] - {frozenset()}) > 1
        return holds_several or _WRAPPING.issuperset(class_words(item.type.strip("_")))

    opened = set(filter(is_wrapper, wrapped))
    return [part for item in items for part in (item.parts if item in opened else [item])]


def _wrapped(item: Item) -> Item | None:
    """The one block that an item holds besides norms and arithmetic, if an author left it alone."""
    if not item.is_block or item.is_container or item.is_named or item.mechanism or item.opened:
        return None
    inner = [part for part in item.parts if not (part.is_op or part.family == "norm")]
    return inner[0] if len(inner) == 1 and inner[0].is_block else None
