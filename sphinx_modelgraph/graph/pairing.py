"""Which part of an old run is which part of a new one."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from sphinx_modelgraph.graph.parts import Part

_Pair = tuple[Part | None, Part | None]
# Children are paired by the first of these keys on which they agree.
_KEYS: tuple[Callable[[Part], Hashable], ...] = (
    lambda part: (part.name, part.content),
    lambda part: (part.name, part.type),
    lambda part: part.content,
    lambda part: part.path if part.is_module else part,
)
# Two classes are one block under two names if this share of their children's names agree.
# Fewer will do if the names end in the same word, as "LlamaAttention" and "Qwen3Attention" do.
_ALIKE, _KIN = 0.8, 0.5
_LAST_WORD = re.compile(r"[A-Z]?[^A-Z]*$")


@dataclass(eq=False)
class Pairing:
    """A part and its counterpart. One that was added has no `old`, and one removed no `new`."""

    old: Part | None
    new: Part | None
    parent: "Pairing | None" = None
    #: In running order. Empty where a module was replaced by one that is built differently.
    children: list["Pairing"] = field(default_factory=list)
    #: Some children run in another order than before.
    is_reordered: bool = False

    @property
    def part(self) -> Part:
        """The new part, or the old one if it was removed."""
        part = self.new or self.old
        assert part
        return part

    def walk(self) -> Iterator["Pairing"]:
        """This pairing and all below it, parents first."""
        todo = [self]
        while todo:
            yield (pairing := todo.pop())
            todo += reversed(pairing.children)


def pair_parts(old: Part, new: Part) -> Pairing:
    """The two models as one tree."""
    root = Pairing(old, new)
    for pairing in root.walk():
        pairs = _child_pairs(pairing)
        kept = _with_moves(pairs) if pairing.old and pairing.new else pairs
        pairing.is_reordered = len(kept) < len(pairs)
        pairing.children = [Pairing(was, now, pairing) for was, now in kept]
    return root


def _child_pairs(pairing: Pairing) -> list[_Pair]:
    old, new = pairing.old, pairing.new
    if not (old and new):
        return _paired(old.children if old else (), new.children if new else (), ())
    if old.content == new.content or (old.is_layer and new.is_layer and old.label != new.label):
        return list(zip(old.children, new.children, strict=True))
    if old.type != new.type and old.parent:
        before, after = ({c.name or c.type for c in part.children} for part in (old, new))
        modules = [{c.name for c in part.children if c.is_module} for part in (old, new)]
        before, after = modules if any(modules) else (before, after)
        is_kin = _LAST_WORD.findall(old.type) == _LAST_WORD.findall(new.type)
        if len(before & after) < (_KIN if is_kin else _ALIKE) * len(before | after):
            return []
    return _paired(old.children, new.children, _KEYS)


def _with_moves(pairs: list[_Pair]) -> list[_Pair]:
    """A named module that is missing in one place and new in another has only moved."""
    gone = {
        was.path: was
        for was, now in pairs
        if was and not now and was.is_module and not was.name.endswith("*")
    }
    moved = {
        now: gone.pop(now.path)
        for was, now in pairs
        if now and not was and now.is_module and now.path in gone
    }
    taken = set(moved.values())
    return [(moved.get(now, was) if now else was, now) for was, now in pairs if was not in taken]


def _paired(
    old: Sequence[Part], new: Sequence[Part], keys: Sequence[Callable[[Part], Hashable]]
) -> list[_Pair]:
    """Line up two lists of children; one that has no counterpart is paired with None."""
    if not (old and new and keys):
        return [*((part, None) for part in old), *((None, part) for part in new)]
    before, after = [keys[0](part) for part in old], [keys[0](part) for part in new]
    # Equal ends come off first: on periodic lists the matcher is slow, and may pair them askew.
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if before[i] != after[i]), shorter)
    tail = next((i for i in range(shorter - head) if before[~i] != after[~i]), shorter - head)
    pairs: list[_Pair] = list(zip(old[:head], new[:head], strict=True))
    middles = before[head : len(old) - tail], after[head : len(new) - tail]
    for tag, *ends in SequenceMatcher(None, *middles, autojunk=shorter > 1000).get_opcodes():
        was, now = old[head + ends[0] : head + ends[1]], new[head + ends[2] : head + ends[3]]
        pairs += zip(was, now, strict=True) if tag == "equal" else _paired(was, now, keys[1:])
    return pairs + list(zip(old[len(old) - tail :], new[len(new) - tail :], strict=True))
