"""The items of one panel, given which blocks are open."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from sphinx_modelgraph.view.simplify.borders import ops_inside
from sphinx_modelgraph.view.simplify.fuse import fuse_rows
from sphinx_modelgraph.view.simplify.items import Item, commonest, typical
from sphinx_modelgraph.view.simplify.outline import Outline
from sphinx_modelgraph.view.simplify.paths import joint_path
from sphinx_modelgraph.view.simplify.twins import (
    Twins,
    aligned_parts,
    standing_for,
    without_first_step,
)
from sphinx_modelgraph.view.simplify.wiring import Level, wire


@dataclass(eq=False)
class OpenedBlock:
    """An opened block. With a `fold`, it stands for all the members of that fold."""

    block: Item
    parent: "OpenedBlock | None"
    fold: Item | None = None
    #: The path of the block or the fold; in an opened fold, of all its twins.
    path: str = ""
    #: Whether those twins are all the same.
    is_uniform: bool = True

    @property
    def count(self) -> int:
        """How many times its contents are there."""
        return (self.fold or self.block).count

    @property
    def is_plain(self) -> bool:
        """Whether it is a container that was opened only to make the picture say more."""
        block = self.block
        return block.is_container and not (self.fold or block.opened or block.is_named)


@dataclass(frozen=True, eq=False)
class Contents:
    """The inside of `subject`. `regions` holds the innermost region around each item."""

    subject: Item
    level: Level
    regions: dict[Item, OpenedBlock | None]

    def regrouped(self, level: Level) -> "Contents":
        """The contents after a pass has merged some of the items."""
        if level is self.level:
            return self
        owner = {op: region for item, region in self.regions.items() for op in item.ops[:1]}
        regions = {}
        for item in level.inner:
            first, *rest = (chain(r) for r in {owner[op] for op in item.ops if op in owner})
            regions[item] = next((r for r in first if all(r in other for other in rest)), None)
        return Contents(self.subject, level, regions)

    def unframed(self, items: Iterable[Item]) -> "Contents":
        """The contents with some of the items taken out of their regions."""
        regions = self.regions | {item: None for item in items if item in self.regions}
        return Contents(self.subject, self.level, regions)

    def borders(self) -> dict[Item, OpenedBlock | None]:
        """For each item, the innermost region that no box may straddle. Plain containers may."""
        return {
            item: next((r for r in chain(region) if not r.is_plain), None)
            for item, region in self.regions.items()
        }

    def must_show(self, item: Item) -> bool:
        """Whether an item must keep its box, for the sake of a count or of an author's edit."""
        around = [region.block for region in chain(self.regions.get(item))]
        return self.is_counted(item) or any(typical(each).marks for each in (item, *around))

    def is_counted(self, item: Item) -> bool:
        """Whether an item lies in a frame that repeats it."""
        return any(region.count > 1 for region in chain(self.regions.get(item)))


def chain(region: OpenedBlock | None) -> list[OpenedBlock]:
    """A region and those around it, from the inside out."""
    return [region, *chain(region.parent)] if region else []


def contents_of(outline: Outline, subject: Item, opened: Collection[Item] = ()) -> Contents:
    """Put the parts of each open item in its place. The members of an open fold open with it."""
    subject = subject.first or subject
    regions = {item: region for part in subject.parts for item, region in _placed([part], opened)}
    inputs, outputs = outline.border(subject)
    level = wire(outline.flow, [*inputs, *regions, *outputs], ops_inside(outline.plumbing, subject))
    contents = Contents(subject, level, regions)
    return (
        contents.regrouped(fuse_rows(level, outline.flow, contents.borders()))
        if opened
        else contents
    )


def _placed(
    twins: Twins, opened: Collection[Item], region: OpenedBlock | None = None, is_loop: bool = False
) -> Iterator[tuple[Item, OpenedBlock | None]]:
    """The items that stand in the place of `twins`, each with the innermost region around it."""
    present = [twin for twin in twins if twin]
    if not any(twin.opened or twin in opened for twin in present):
        yield standing_for(twins, is_loop), region
        return
    item, path = commonest(present), joint_path([twin.path for twin in present])
    is_uniform = all(twin.exact == item.exact for twin in present)
    if item.is_fold:
        members = _members(twins, len(item.parts))
        inside = OpenedBlock(commonest(item.parts), region, item, path, is_uniform)
        places = aligned_parts(members) if inside.block.can_open else [members]
        is_loop = bool(item.mechanism) and item.order == "series" and len(members) > 2
        places = without_first_step(places) if is_loop else places
    else:
        inside = OpenedBlock(item, region, None, path, is_uniform)
        places = aligned_parts(twins) if twins[1:] else [[part] for part in item.parts]
    for parts in places:
        yield from _placed(parts, opened, inside, is_loop)


def _members(folds: Twins, length: int) -> Sequence[Item | None]:
    return [member for fold in folds for member in (fold.parts if fold else [None] * length)]
