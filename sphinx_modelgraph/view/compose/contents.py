"""The items of one panel, given which blocks are open."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sphinx_modelgraph.view.simplify.borders import ops_inside
from sphinx_modelgraph.view.simplify.fuse import fuse_rows
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.outline import Outline
from sphinx_modelgraph.view.simplify.wiring import Level, wire


@dataclass(eq=False)
class Region:
    """An opened block. With a `fold`, it stands for all the members of that fold."""

    block: Item
    parent: "Region | None"
    fold: Item | None = None

    @property
    def is_plain(self) -> bool:
        """Whether it is a container that was opened only to make the picture say more."""
        return self.block.is_container and not self.fold and not self.block.opened


@dataclass(frozen=True)
class Contents:
    """The inside of `subject`. `regions` holds the innermost region around each item."""

    subject: Item
    level: Level
    regions: dict[Item, Region | None]

    def regrouped(self, level: Level) -> "Contents":
        """The contents after a pass has merged some of its items."""
        if level is self.level:
            return self
        owner = {op: region for item, region in self.regions.items() for op in item.ops[:1]}
        regions = {}
        for item in level.inner:
            first, *rest = (chain(r) for r in {owner[op] for op in item.ops if op in owner})
            regions[item] = next((r for r in first if all(r in other for other in rest)), None)
        return Contents(self.subject, level, regions)

    def borders(self) -> dict[Item, Region | None]:
        """For each item, the innermost region that no box may straddle. Plain containers may."""
        return {
            item: next((r for r in chain(region) if not r.is_plain), None)
            for item, region in self.regions.items()
        }


def chain(region: Region | None) -> list[Region]:
    """A region and those around it, from the inside out."""
    return [region, *chain(region.parent)] if region else []


def contents_of(outline: Outline, subject: Item, opened: Collection[Item] = ()) -> Contents:
    """Put the parts of each open item in its place."""
    subject = subject.first or subject
    regions: dict[Item, Region | None] = {}

    def place(twins: Sequence[Item], region: Region | None, fold: Item | None = None) -> None:
        """Place the first of `twins`. The others are the same item in a fold's other members."""
        item = twins[0]
        if not (item.opened or item in opened):
            if len(twins) > 1:
                ops = [op for twin in twins for op in twin.ops]
                entering = [outlet for twin in twins for outlet in twin.entering]
                item = replace(
                    item, ops=ops, entering=entering, copies=len(twins), first=item, twins=twins
                )
            regions[item] = region
        elif item.kind == "fold":
            region = Region(item, region, fold) if fold else region
            place([member for twin in twins for member in twin.parts], region, item)
        else:
            region = Region(item, region, fold)
            for parts in zip(*(twin.parts for twin in twins), strict=True):
                place(parts, region)

    for part in subject.parts:
        place([part], None)
    inputs, outputs = outline.border(subject)
    level = wire(outline.flow, [*inputs, *regions, *outputs], ops_inside(outline.plumbing, subject))
    contents = Contents(subject, level, regions)
    return contents.regrouped(fuse_rows(level, contents.borders())) if opened else contents
