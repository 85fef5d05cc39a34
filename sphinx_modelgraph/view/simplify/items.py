"""Items: the pieces of a run that may each become one box."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism
from sphinx_modelgraph.analysis.scopes import Scope

Kind = Literal["op", "layer", "block", "row", "fold", "formula", "group", "input", "output"]
FoldOrder = Literal["series", "parallel", "dense"]
PILLS = ("input", "output")
_CONTAINERS = ("Sequential", "ModuleList", "ModuleDict")


class Item(Struct, eq=False):
    """An "op" is one operation. A "layer" or a "block" is one module call or one mechanism.

    A "row" is a convolution with its norm and activation, a "fold" repeats, a "formula" is a
    stretch of arithmetic, and a "group" is any other run of items.

    An "input" or an "output" holds tensors at a panel's border. ResNet's
    `layer1`, for example, is a fold of three blocks, each of which holds rows and ops.
    """

    kind: Kind
    ops: list[int]
    #: What it takes from outside itself.
    entering: list[Outlet]
    #: What it hands on, the main result first.
    results: list[Outlet]
    path: str = ""
    family: str = ""
    scope: Scope | None = None
    mechanism: Mechanism | None = None
    parts: Sequence["Item"] = ()
    #: Equal for items with the same kinds of layers, wired alike.
    structure: int = 0
    #: Equal when their settings and shapes agree as well.
    exact: int = 0
    #: The options ask for its parts in place of it.
    opened: bool = False
    #: How the members of a fold feed each other.
    order: FoldOrder = "series"
    #: In an opened fold, one item stands for its twins, which are that part of each member.
    #: `first` is the most typical of them.
    twins: Sequence["Item"] = ()
    first: "Item | None" = None
    #: For each member of that fold, whether it has a twin. Empty if all do.
    presence: tuple[bool, ...] = ()
    #: It is a block together with the concat before it, and `first` is the block alone.
    is_joined: bool = False
    #: The commonest member of a fold, once `typical` has looked for it.
    usual: "Item | None" = None
    #: The container that a row or fold fills, and stands for.
    whole: "Item | None" = None

    @property
    def type(self) -> str:
        """The class name of a layer or a block, else ""."""
        return self.scope.module.type if self.scope else ""

    @property
    def is_op(self) -> bool:
        return self.kind == "op"

    @property
    def is_layer(self) -> bool:
        return self.kind == "layer"

    @property
    def is_row(self) -> bool:
        return self.kind == "row"

    @property
    def copies(self) -> int:
        """How many members of an opened fold it stands for, or 1 outside any."""
        return len(self.twins) or 1

    @property
    def is_group(self) -> bool:
        return self.kind == "group"

    @property
    def is_step(self) -> bool:
        """Whether a reader takes it as one step: a layer, or a row of them."""
        return self.kind in ("layer", "row")

    @property
    def is_block(self) -> bool:
        return self.kind == "block"

    @property
    def is_fold(self) -> bool:
        return self.kind == "fold"

    @property
    def is_pill(self) -> bool:
        """Whether it is an input or an output."""
        return self.kind in PILLS

    @property
    def is_container(self) -> bool:
        """Whether it is a block whose class says nothing about it."""
        return self.kind == "block" and self.type in _CONTAINERS and not self.mechanism

    @property
    def is_named(self) -> bool:
        """Whether an option names it, so that it must keep a box or a frame of its own."""
        return self.scope is not None and self.scope.is_named

    @property
    def marks(self) -> tuple[object, ...]:
        """An author's edits of it, and a diff's. Items with other marks never share a box."""
        scope = self.scope
        if scope is None:
            return ()
        marks: tuple[object, ...] = scope.label, scope.note, scope.is_highlighted, scope.changes
        # A coloured block leaves its stack, but a coloured layer stays in its row.
        marks += (scope.colour,) if scope.colour and self.is_block else ()
        return marks if any(marks) else ()

    @property
    def can_open(self) -> bool:
        """Whether it is a block or a group that a panel may replace by its parts."""
        return self.kind in ("block", "group") and not (self.scope and self.scope.collapsed)

    @property
    def count(self) -> int:
        """How many times it is there: the members of a fold, or the experts of a batch."""
        if self.mechanism and self.mechanism.count > 1:
            return self.mechanism.count
        return len(self.parts) if self.is_fold else 1

    @property
    def layers(self) -> Sequence["Item"]:
        """The parts of a row; any other item by itself."""
        return self.parts if self.kind == "row" else [self]

    @property
    def core(self) -> "Item":
        """The block of a group that holds only loose operations beside it; else the item itself."""
        modules = [part for part in self.parts if not part.is_op] if self.is_group else []
        return modules[0] if len(modules) == 1 and modules[0].is_block else self

    def unwrapped(self) -> list["Item"]:
        """Its parts, with those of a container in the container's place."""
        return [
            p for part in self.parts for p in (part.unwrapped() if part.is_container else [part])
        ]

    def walk(self) -> Iterator["Item"]:
        """This item and all inside it."""
        todo = [self]
        while todo:
            yield (item := todo.pop())
            if item.parts:
                todo += item.parts[::-1]


def combined(kind: Kind, parts: Sequence[Item], path: str = "", family: str = "") -> Item:
    """One item made of neighbouring `parts`."""
    ops = [op for part in parts for op in part.ops]
    inside = set(ops)
    return Item(
        kind,
        ops,
        entering=[outlet for part in parts for outlet in part.entering if outlet[0] not in inside],
        results=parts[-1].results,
        path=path,
        family=family,
        parts=parts,
        structure=hash((kind, *[part.structure for part in parts])),
        exact=hash((kind, *[part.exact for part in parts])),
        opened=any(part.opened for part in parts),
    )


def commonest(items: Sequence[Item]) -> Item:
    """The first of the items that are most like the others."""
    if all(item.exact == items[0].exact for item in items):
        return items[0]
    structures = Counter(item.structure for item in items)
    exacts = Counter(item.exact for item in items)
    # In a tie the first item is the likely exception: it is the one that downsamples.
    best = max(items, key=lambda i: (structures[i.structure], exacts[i.exact], i is not items[0]))
    return next(item for item in items if item.exact == best.exact)


def typical(item: Item) -> Item:
    """The member that stands for a fold; any other item stands for itself."""
    while item.kind == "fold":
        item.usual = item.usual or commonest(item.parts)
        item = item.usual
    return item
