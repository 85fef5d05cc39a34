"""Items: the pieces of a run that may each become one box."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.scopes import Scope

Kind = Literal["op", "layer", "block", "row", "fold", "group", "input", "output"]
FoldOrder = Literal["series", "parallel", "dense"]
_CONTAINERS = ("Sequential", "ModuleList", "ModuleDict")


class Item(Struct, eq=False):
    """An "op" is one operation, and a "layer" or a "block" one module call.

    A "row" is a convolution with its norm and activation, a "fold" repeats, and a "group" any
    other run of items. An "input" or an "output" is a group of tensors at a panel's border.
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
    parts: Sequence["Item"] = ()
    #: Equal for items with the same kinds of layers, wired alike.
    structure: int = 0
    #: Equal when their settings and shapes agree as well.
    exact: int = 0
    #: The options ask for its parts in place of it.
    opened: bool = False
    #: How the members of a fold feed each other.
    order: FoldOrder = "series"
    #: How many members of opened folds it stands for.
    copies: int = 1
    #: Where it stands for several, the one in the first member.
    first: "Item | None" = None
    #: Where it stands for several, each of them.
    twins: Sequence["Item"] = ()
    #: The container that a row or fold fills, and stands for.
    whole: "Item | None" = None

    @property
    def type(self) -> str:
        """The class name of a layer or a block, else ""."""
        return self.scope.module.type if self.scope else ""

    @property
    def is_container(self) -> bool:
        """Whether it is a block whose class says nothing about it."""
        return self.kind == "block" and self.type in _CONTAINERS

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
            todo += reversed(item.parts)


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
        structure=hash((kind, *(part.structure for part in parts))),
        exact=hash((kind, *(part.exact for part in parts))),
        opened=any(part.opened for part in parts),
    )
