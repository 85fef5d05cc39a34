"""Which call or operation of an old run is which of a new one."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from sphinx_modelgraph.analysis.families import class_words
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.graph.arguments import decoded
from sphinx_modelgraph.program.steps import Number
from sphinx_modelgraph.view.simplify.paths import without_indices

#: Indices into anything that is kept for both runs.
OLD, NEW = 0, 1
# Two classes are one block under two names if this share of their children's names agree.
# Fewer will do if the names end in the same word, as "LlamaAttention" and "Qwen3Attention" do.
_ALIKE, _KIN = 0.8, 0.5


class Part:
    """A member of the tree of calls, read for comparing: by content, whatever its position."""

    def __init__(self, member: Scope | int, flow: Flow, outer: str = "") -> None:
        self.module = member.module if isinstance(member, Scope) else None
        if isinstance(member, Scope):
            self.path, self.type, self.ops = member.module.path, member.module.type, member.ops
            self.settings = member.module.settings
            self.children = [Part(each, flow, self.path) for each in member.members]
        else:
            node = flow.nodes[member]
            self.path, self.type, self.ops, self.children = outer, node.op, [member], []
            self.settings = node.arguments
            if node.opcode:
                # fx's text names other nodes, whose numbering shifts. A module has its own Part.
                given = [] if node.form == "module" else [*node.args, *node.kwargs.values()]
                self.settings = ", ".join(_literals(decoded(given)))
        #: The path below the parent's, without numbering, which shifts when a sibling is inserted.
        self.name = without_indices(self.path.removeprefix(f"{outer}.")) if self.module else ""
        self.weights = [(w.size, w.trainable) for w in self.module.weights] if self.module else []
        inside = ((child.name, child.content) for child in self.children)
        self.content: int = hash((self.label, *self.weights, *inside))

    @property
    def label(self) -> str:
        """It as it prints itself: "Linear(in_features=4, …)", "ReLU" or "relu()"."""
        return f"{self.type}({self.settings})" if self.settings or not self.module else self.type

    @property
    def is_layer(self) -> bool:
        """Whether it is a module that runs one operation."""
        return len(self.children) == 1 and not self.children[0].module


def _literals(argument: object) -> list[str]:
    """The numbers, flags and words in a typed argument."""
    if isinstance(argument, slice):
        argument = argument.start, argument.stop, argument.step
    if isinstance(argument, tuple):
        return [text for each in argument for text in _literals(each)]
    return [repr(argument)] if isinstance(argument, Number | str | None) else []


_Pair = tuple[Part | None, Part | None]
# Children are paired by the first of these keys on which they agree.
_KEYS: tuple[Callable[[Part], Hashable], ...] = (
    # Of equal blocks, that with the same path is the likeliest to be the same one. But in a
    # Sequential, whose children are named "*", any inserted layer shifts the paths.
    lambda part: (part.name if part.is_layer or part.name in "*" else part.path, part.content),
    lambda part: (part.name, part.content),
    lambda part: (part.name, part.type),
    lambda part: part.content,
    lambda part: part.path if part.module else part,
)


@dataclass(eq=False)
class Pairing:
    """A part and its counterpart. One that was added has no `old`, and one removed no `new`."""

    old: Part | None
    new: Part | None
    parent: "Pairing | None" = None
    #: In running order. Empty where a module came or went, or gave way to one built differently.
    children: list["Pairing"] = field(default_factory=list)

    @property
    def part(self) -> Part:
        """The new part, or the old one if it was removed."""
        part = self.new or self.old
        assert part
        return part

    @property
    def ops(self) -> tuple[Sequence[int], Sequence[int]]:
        """Its operations in the old run and in the new one."""
        return self.old.ops if self.old else (), self.new.ops if self.new else ()

    def walk(self) -> Iterator["Pairing"]:
        """This pairing and all below it, parents first."""
        todo = [self]
        while todo:
            yield (pairing := todo.pop())
            todo += reversed(pairing.children)

    def lineage(self) -> list["Pairing"]:
        """This pairing and those around it, from the inside out."""
        return [self, *(self.parent.lineage() if self.parent else ())]


def pair_parts(old: Part, new: Part) -> Pairing:
    """The two models as one tree."""
    root = Pairing(old, new)
    for each in root.walk():
        if each.old and each.new and (each is root or _are_kin(each.old, each.new)):
            pairs = _with_moves(_paired(each.old.children, each.new.children, _KEYS))
            if each.old.is_layer and each.new.is_layer and each.old.label != each.new.label:
                pairs = [(each.old.children[0], each.new.children[0])]
            each.children = [Pairing(was, now, each) for was, now in pairs]
    return root


def paired_names(before: Sequence[str], after: Sequence[str]) -> dict[int, int]:
    """For each old input or output, the place of the new one: with its name, or the next left."""
    by_name = {name: place for place, name in reversed(list(enumerate(after)))}
    pairs = {place: by_name.pop(name) for place, name in enumerate(before) if name in by_name}
    left = [place for place in range(len(before)) if place not in pairs]
    return pairs | dict(zip(left, sorted({*range(len(after))} - {*pairs.values()}), strict=False))


def _are_kin(old: Part, new: Part) -> bool:
    """Whether two modules are so alike that their insides can be compared."""
    if old.type == new.type or (old.is_layer and new.is_layer):
        return True
    names = [{child.name for child in part.children if child.module} for part in (old, new)]
    before, after = names if any(names) else ({c.type for c in p.children} for p in (old, new))
    ends_alike = class_words(old.type)[-1:] == class_words(new.type)[-1:]
    return len(before & after) >= (_KIN if ends_alike else _ALIKE) * len(before | after)


def _with_moves(pairs: list[_Pair]) -> list[_Pair]:
    """A named module that is missing in one place and new in another has only moved."""
    gone = {was.path: was for was, now in pairs if was and not now and was.name[-1:] not in "*"}
    come = (now for was, now in pairs if now and now.module and not was)
    moved = {now: gone.pop(now.path) for now in come if now.path in gone}
    taken = set(moved.values())
    return [(moved.get(now, was) if now else was, now) for was, now in pairs if was not in taken]


def _paired(
    old: Sequence[Part], new: Sequence[Part], keys: Sequence[Callable[[Part], Hashable]]
) -> list[_Pair]:
    """Line up two lists of children; one that has no counterpart is paired with None."""
    if not (old and new and keys):
        return [*((part, None) for part in old), *((None, part) for part in new)]
    before, after = [keys[0](part) for part in old], [keys[0](part) for part in new]
    if before == after:
        return list(zip(old, new, strict=True))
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
